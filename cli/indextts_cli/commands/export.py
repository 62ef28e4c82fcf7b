"""The `export` command. It imports export's packages late, because a client-only install lacks them."""

import shutil
from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ..console import warn
from ..errors import CommandError
from .handover import find_triton, server_extra

if TYPE_CHECKING:
    from indextts_export.graphs.target import Target


def run(arguments: Namespace) -> None:
    with server_extra():
        from indextts_export.companions import COMPANIONS
        from indextts_export.engine_choice import export_first_that_works, export_named
        from indextts_export.errors import ExportError, GraphError
        from indextts_export.parts import find_part
        from indextts_export.refresh import refresh_parts
        from indextts_export.repository import staging
        from indextts_export.resources import check_resources
        from indextts_export.target_choice import candidate_targets
        from indextts_runtime.engines.selection import what_to_try
        from indextts_runtime.errors import SetupError
        from indextts_runtime.manifest.fine_tune import FineTune
    fine_tune = FineTune(
        gpt=arguments.gpt,
        tokenizer=arguments.tokenizer,
        adapters=arguments.adapter,
        strengths=arguments.adapter_strength,
        alpha=arguments.adapter_alpha,
        languages=arguments.languages,
        letter_case=arguments.letter_case or "",
    )
    if arguments.heads and arguments.model != "personaplex":
        raise CommandError("--heads is only for --model personaplex")
    with_aligner = arguments.aligner or arguments.aligner_checkpoint
    own_options = {"--emotion-text": arguments.emotion_text, "--aligner": with_aligner}
    own_options |= {argument.partition("=")[0]: True for argument in fine_tune.arguments}
    for option, is_given in own_options.items():
        if is_given and arguments.model in (*COMPANIONS, "aligner"):
            raise CommandError(f"{option} is only for IndexTTS")
    try:
        targets = candidate_targets(arguments.engine, arguments.precision, arguments.device, arguments.preset)
        first = targets[0]
        # What can be found out now should not wait for a download of several gigabytes.
        staging.check_destination(arguments.out)
        _warn_of_this_machine(arguments, first)
        check = partial(check_resources, arguments.out, first.number_format)
        find = partial(find_part, revisions=arguments.revision, destination=arguments.out, check=check)
        whisper = Path(arguments.aligner_checkpoint) if arguments.aligner_checkpoint else None
        aligner = [find("aligner", whisper)] if with_aligner else []
        options = {"emotion_text": arguments.emotion_text, "heads": arguments.heads, "fine_tune": fine_tune}
        parts = [find(arguments.model, arguments.checkpoint, **options), *aligner]
        if arguments.engine == "auto":
            export_first_that_works(parts, arguments.out, targets, arguments.skip_if_current)
        else:
            export_named(parts, arguments.out, first, arguments.skip_if_current)
        if arguments.refresh_parts:
            refresh_parts(arguments.out)
    except GraphError as error:
        advice = what_to_try(first.engine, first.precision, first.device)
        raise CommandError(f"{error}\n{advice} Please also report this as a bug.") from error
    except (ExportError, SetupError) as error:
        raise CommandError(str(error)) from error
    _warn_of_other_formats(arguments.out)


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


def _warn_of_other_formats(root: Path) -> None:
    from indextts_runtime.errors import SetupError
    from indextts_runtime.manifest.exported_parts import check_format

    try:
        check_format(root)
    except SetupError as error:
        warn(f"it cannot be served yet: {error}")
