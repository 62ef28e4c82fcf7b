"""Keeps a user's edits to a model's config and to the default voice when the model is exported again."""

import hashlib
import shutil
from pathlib import Path

from indextts_runtime.manifest.exported_parts import ExportedPart

from ..errors import warn

EDITABLE = ("*/config.pbtxt", "*/1/*.wav")


def editable_digests(root: Path) -> dict[str, str]:
    """Hashes the files that a user may edit. A manifest holds these digests, which later reveal an edit."""
    return {
        str(path.relative_to(root)): hashlib.sha256(path.read_bytes()).hexdigest()[:16]
        for pattern in EDITABLE
        for path in sorted(root.glob(pattern))
        if path.is_file()
    }


def keep_edits(old: Path, fresh: Path) -> None:
    """Copies edited files into the fresh export. A config that export has changed too is put beside it."""
    exported: dict[str, str] = {}
    for part in ExportedPart.all_in(old):
        exported |= part.content.get("editable_files", {})
    found, displaced = editable_digests(old), []
    for name, digest in editable_digests(fresh).items():
        if found.get(name, digest) in (digest, exported.get(name)):
            continue
        if name.endswith(".wav") or exported.get(name) == digest:
            shutil.copyfile(old / name, fresh / name)
            print(f"  Keeping your {name}")
        else:
            displaced.append(f"{name}.previous")
            shutil.copyfile(old / name, fresh / displaced[-1])
    if displaced:
        kept = ", ".join(displaced)
        warn(f"this release changes some configs. If you had edited them, repeat your edits from {kept}")
