"""Exports the build, unless the work folder has it. Export prints a result for each graph as it goes."""

import importlib

from indextts_export.checkpoint.reader import Checkpoint
from indextts_export.graphs.target import Target
from indextts_export.repository.fingerprint import fingerprint, is_current
from indextts_export.repository.indextts import write_repository
from indextts_export.repository.staging import staged
from indextts_runtime.manifest.discovery import load_manifests
from tests.support.companions import COMPANIONS
from tests.support.kit import load_cases

from ..assignment import Assignment
from ..builds import ALIGNER
from ..checkpoints import checkpoint_files, synthetic_checkpoint
from ..verdicts import Verdicts


def check(assignment: Assignment, verdicts: Verdicts) -> None:
    build, root = assignment.build, assignment.root
    target = Target.choose(build.engine, build.precision, assignment.device.partition(":")[0])
    if build.checkpoint in COMPANIONS:
        recipe, options = COMPANIONS[build.checkpoint]
        weights = recipe.locate(synthetic_checkpoint(build, assignment.work))
        recipe.export(weights, root, target, skip_if_current=True, **options)
    elif build.checkpoint == ALIGNER:
        # It is imported here, because a machine that has only torch lacks its tokenizer.
        from indextts_export.companions import aligner

        aligner.export(aligner.locate(""), root, target, skip_if_current=True)
    else:
        files = checkpoint_files(build, assignment.work)
        if is_current(root, fingerprint(files, target)):
            verdicts.note(f"{root} is up to date")
        else:
            with staged(root) as fresh:
                write_repository(Checkpoint(files), fresh, target, _text_ids(files.version, verdicts))

    (manifest,) = load_manifests(root)
    for name, error in getattr(manifest, "cost", {}).items():
        verdicts.note(f"end-to-end cost of {build.precision} in {name}: {error:.1e}")
    for name, graph in manifest.graphs.items():
        for layer, reason in graph.float32_layers.items():
            verdicts.note(f"{name} keeps {layer} in float32: {reason}")


def _text_ids(version: str, verdicts: Verdicts) -> list[int] | None:
    """Returns the ids for export to rehearse on, or None if it can tokenise its own sentence."""
    try:
        importlib.import_module("indextts_runtime.text.frontend")
    except ModuleNotFoundError as error:
        verdicts.note(f"{error.name} is not installed, so export rehearses on recorded ids")
        return load_cases(f"tiny-{version}")["plain"].talker_ids(0)
    return None
