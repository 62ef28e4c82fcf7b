"""Finds or downloads the files of the part that `export --model` names."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from indextts_runtime.manifest.fine_tune import FineTune

from .checkpoint import locate
from .checkpoint.files import QWEN_FOLDER
from .checkpoint.fine_tune_files import find_fine_tune
from .companions import COMPANIONS, aligner
from .engine_choice import PartExport
from .errors import ExportError
from .repository import indextts
from .repository.extras import EMOTION_TEXT, exported_emotion_model
from .repository.fingerprint import fingerprint


def find_part(
    model: str | None,
    checkpoint: Path | None,
    revisions: Sequence[str],
    destination: Path,
    check: Callable[[int, dict[Path, int]], None],
    emotion_text: bool = False,
    heads: int | None = None,
    fine_tune: FineTune | None = None,
) -> PartExport:
    """Takes the values of export's options. `check` may refuse a download by its size."""
    if model == aligner.MODEL:
        whisper = aligner.locate(str(checkpoint or ""), revisions, check)
        return PartExport(partial(fingerprint, whisper), partial(aligner.export, whisper))
    if recipe := COMPANIONS.get(model or ""):
        options: dict[str, Any] = {"heads": heads} if heads else {}
        path = recipe.locate(checkpoint, revisions, check)
        return PartExport(partial(fingerprint, [path], **options), partial(recipe.export, path, **options))

    kept_qwen = exported_emotion_model(destination)
    if (emotion_text or kept_qwen) and not find_spec("transformers"):
        needing = "--emotion-text" if emotion_text else f"{destination / EMOTION_TEXT}, unless you delete it,"
        raise ExportError(f'{needing} needs the emotion extra. In a checkout: pip install ".[emotion]"')
    version = "2.0" if model == "2" else model
    tuned = find_fine_tune(fine_tune or FineTune(), revisions)
    tuned_version = tuned.version()
    if checkpoint:
        with_qwen = emotion_text and (not kept_qwen or (checkpoint / QWEN_FOLDER).is_dir())
        files = locate.from_directory(checkpoint, version, with_qwen, revisions)
    else:
        _require_same(version, tuned_version)  # A base that does not fit is not worth its download.
        files = locate.from_hub(version or tuned_version or "2.5", emotion_text, revisions, check)
    _require_same(files.version, tuned_version)
    files = replace(tuned.over(files), qwen=files.qwen or kept_qwen)
    return PartExport(partial(indextts.fingerprint_of, files), partial(indextts.export, files))


def _require_same(base: str | None, fine_tune: str | None) -> None:
    if base and fine_tune and base != fine_tune:
        raise ExportError(
            f"the fine-tune was made from IndexTTS-{fine_tune}, and the base is IndexTTS-{base}"
        )
