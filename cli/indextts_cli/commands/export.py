"""The `export` command. It imports export's packages late, because a client-only install lacks them."""

import shutil
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

from ..console import warn
from ..errors import CommandError
from .handover import find_triton, server_extra

if TYPE_CHECKING:
    from indextts_export.engine_choice import PartExport
    from indextts_export.graphs.target import Target


def run(arguments: Namespace) -> None:
    with server_extra():
        from indextts_export.companions import COMPANIONS
        from indextts_export.engine_choice import export_first_that_works, export_named
        from indextts_export.errors import ExportError, GraphError
        from indextts_export.repository import staging
        from indextts_export.resources import check_resources
        from indextts_export.target_choice import candidate_targets
        from indextts_runtime.engines.selection import what_to_try
        from indextts_runtime.errors import SetupError
    if arguments.heads and arguments.model != "personaplex":
        raise CommandError("--heads is only for --model personaplex")
    if arguments.emotion_text and arguments.model in COMPANIONS:
        raise CommandError("--emotion-text is only for IndexTTS")
    if (arguments.aligner or arguments.aligner_checkpoint) and arguments.model in COMPANIONS:
        raise CommandError("--aligner is only for IndexTTS")
    try:
        targets = candidate_targets(arguments.engine, arguments.precision, arguments.device, arguments.preset)
        first = targets[0]
        # What can be found out now should not wait for a download of several gigabytes.
        staging.check_destination(arguments.out)
        _warn_of_this_machine(arguments, first)
        parts = _find_parts(arguments, partial(check_resources, arguments.out, first.number_format))
        if arguments.engine == "auto":
            export_first_that_works(parts, arguments.out, targets, arguments.skip_if_current)
        else:
            export_named(parts, arguments.out, first, arguments.skip_if_current)
    except GraphError as error:
        advice = what_to_try(first.engine, first.precision, first.device)
        raise CommandError(f"{error}\n{advice} Please also report this as a bug.") from error
    except (ExportError, SetupError) as error:
        raise CommandError(str(error)) from error


def _warn_of_this_machine(arguments: Namespace, target: "Target") -> None:
    """These are no errors, because the repository may be meant for another machine."""
    from indextts_export.target_choice import why_not_the_gpu
    from indextts_runtime.engines.toolchain import missing_tools

    try:
        find_triton()
    except CommandError as error:
        warn(f"this machine can export, but not serve: {error}")
    if (target.engine, target.device) == ("torch", "cuda") and (missing := missing_tools()):
        warn(f"{missing}. Without them it serves, but more slowly")
    if arguments.device == "auto" and shutil.which("nvidia-smi") and (cause := why_not_the_gpu()):
        warn(f"the GPU is not used: {cause}")


def _find_parts(arguments: Namespace, check: Callable[..., None]) -> list["PartExport"]:
    """Finds or downloads the files of each part that is asked for."""
    with server_extra():
        from indextts_export.checkpoint import locate
        from indextts_export.companions import COMPANIONS, aligner
        from indextts_export.engine_choice import PartExport
        from indextts_export.repository import indextts
        from indextts_export.repository.fingerprint import fingerprint
    if recipe := COMPANIONS.get(arguments.model):
        options = {"heads": arguments.heads} if arguments.heads else {}
        path = recipe.locate(arguments.checkpoint, arguments.revision, check)
        return [PartExport(partial(fingerprint, [path], **options), partial(recipe.export, path, **options))]

    version = {"2": "2.0"}.get(arguments.model, arguments.model)
    if arguments.emotion_text and not find_spec("transformers"):
        raise CommandError('--emotion-text needs the emotion extra. In a checkout: pip install ".[emotion]"')
    parts = []
    if arguments.aligner or arguments.aligner_checkpoint:
        whisper = aligner.locate(arguments.aligner_checkpoint, arguments.revision, check)
        parts.append(PartExport(partial(fingerprint, whisper), partial(aligner.export, whisper)))
    if arguments.checkpoint:
        files = locate.from_directory(
            arguments.checkpoint, version, arguments.emotion_text, arguments.revision
        )
    else:
        files = locate.from_hub(version or "2.5", arguments.emotion_text, arguments.revision, check)
    return [PartExport(partial(fingerprint, files), partial(indextts.export, files)), *parts]
