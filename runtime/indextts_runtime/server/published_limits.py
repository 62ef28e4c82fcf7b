"""Completes a repository's configs: with its limits as `parameters`, and with the tensors that it predates.

Triton reads a config from its file. A repository may be read-only, or exported by an earlier release, so
Triton is given a mirror of it, in which everything but those configs is a link to the original.
"""

from pathlib import Path

from ..inputs.limits import limits_of
from ..manifest.discovery import has_indextts
from ..manifest.manifests import Manifest

ENTRY_MODELS = ("tts", "tts_ensemble", "tts_stream")
FRONTEND = "text_frontend"
CONFIG = "config.pbtxt"
TEXT_INPUTS = [("input", name, "STRING", 1) for name in ("glossary", "text_before", "text_after")]
SPEECH_INPUTS = [*TEXT_INPUTS, ("input", "word_timestamps", "BOOL", 1), ("input", "max_takes", "INT32", 1)]
LATER_TENSORS = {
    "tts": SPEECH_INPUTS,
    "tts_stream": SPEECH_INPUTS,
    FRONTEND: [
        *TEXT_INPUTS,
        ("input", "split", "STRING", 1),
        ("input", "is_whole", "BOOL", 1),
        ("output", "ends", "INT32", -1),
        ("output", "is_finished", "BOOL", 1),
    ],
}


def mirror_with_limits(root: Path, mirror: Path) -> None:
    root = root.resolve()
    if not has_indextts(root):
        mirror.symlink_to(root)
        return
    manifest = Manifest.load(root)
    values: dict[str, object] = {f"limits.{name}": value for name, value in limits_of(manifest).items()}
    if manifest.weights:
        values["model"] = f"{manifest.title} {manifest.weights}, preset {manifest.preset}"
    parameters = "".join(
        f'parameters {{ key: "{key}", value: {{ string_value: "{value}" }} }}\n'
        for key, value in values.items()
    )
    models = [model for model in (*ENTRY_MODELS, FRONTEND) if (root / model / CONFIG).is_file()]
    _link_contents(root, mirror, leave_out=models)
    for model in models:
        _link_contents(root / model, mirror / model, leave_out=[CONFIG])
        config = (root / model / CONFIG).read_bytes()
        additions = _missing_tensors(model, config) + ("" if model == FRONTEND else parameters)
        (mirror / model / CONFIG).write_bytes(config + b"\n" + additions.encode())


def _missing_tensors(model: str, config: bytes) -> str:
    """The code that serves an older repository is today's, so only Triton has to be told of these."""
    optional = {"input": ", optional: true", "output": ""}
    return "".join(
        f'{side} {{ name: "{name}", data_type: TYPE_{kind}, dims: [{length}]{optional[side]} }}\n'
        for side, name, kind, length in LATER_TENSORS.get(model, [])
        if f'"{name}"'.encode() not in config
    )


def _link_contents(folder: Path, mirror: Path, leave_out: list[str]) -> None:
    mirror.mkdir()
    for path in folder.iterdir():
        if path.name not in leave_out:
            (mirror / path.name).symlink_to(path)
