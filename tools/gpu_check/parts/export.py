"""Exports the build, unless the work folder has it. Export prints a result for each graph as it goes."""

from indextts_export.repository.fingerprint import fingerprint, is_current
from indextts_export.target_choice import choose_target
from indextts_runtime.manifest.discovery import load_manifests
from testkit.conformance.companions import COMPANIONS

from ..assignment import Assignment
from ..builds import ALIGNER
from ..checkpoints import checkpoint_files, export_indextts, synthetic_checkpoint
from ..verdicts import Verdicts


def check(assignment: Assignment, verdicts: Verdicts) -> None:
    build, root = assignment.build, assignment.root
    target = choose_target(build.engine, build.precision, assignment.device.partition(":")[0])
    if build.checkpoint in COMPANIONS:
        recipe, options = COMPANIONS[build.checkpoint]
        weights = recipe.locate(synthetic_checkpoint(build.checkpoint, assignment.work))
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
            export_indextts(files, root, target)

    (manifest,) = load_manifests(root)
    for name, error in getattr(manifest, "cost", {}).items():
        verdicts.note(f"end-to-end cost of {build.precision} in {name}: {error:.1e}")
    for name, graph in manifest.graphs.items():
        for layer, reason in graph.float32_layers.items():
            verdicts.note(f"{name} keeps {layer} in float32: {reason}")
