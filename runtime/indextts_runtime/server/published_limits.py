"""Adds a repository's limits to the configs of its entry models, as `parameters`.

Triton reads a config from its file, and a repository may be read-only. So Triton is given a mirror of it, in
which everything but those configs is a link to the original.
"""

from pathlib import Path

from ..inputs.limits import limits_of, model_name
from ..manifest.discovery import has_indextts
from ..manifest.manifests import Manifest

ENTRY_MODELS = ("tts", "tts_ensemble", "tts_stream")
CONFIG = "config.pbtxt"


def mirror_with_limits(root: Path, mirror: Path) -> None:
    root = root.resolve()
    if not has_indextts(root):
        mirror.symlink_to(root)
        return
    manifest = Manifest.load(root)
    limits = {f"limits.{name}": value for name, value in limits_of(manifest).items()}
    values = limits | {"model": model_name(manifest)}
    parameters = "".join(
        f'parameters {{ key: "{key}", value: {{ string_value: "{value}" }} }}\n'
        for key, value in values.items()
    )
    models = [model for model in ENTRY_MODELS if (root / model / CONFIG).is_file()]
    _link_contents(root, mirror, leave_out=models)
    for model in models:
        _link_contents(root / model, mirror / model, leave_out=[CONFIG])
        config = (root / model / CONFIG).read_bytes()
        (mirror / model / CONFIG).write_bytes(config + b"\n" + parameters.encode())


def _link_contents(folder: Path, mirror: Path, leave_out: list[str]) -> None:
    mirror.mkdir()
    for path in folder.iterdir():
        if path.name not in leave_out:
            (mirror / path.name).symlink_to(path)
