"""Keeps what a user has edited or added in a model's folder when the model is exported again."""

import hashlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from indextts_runtime.manifest.exported_parts import ExportedPart

from ..errors import warn

EDITABLE = ("*/config.pbtxt", "*/1/model.py", "*/1/*.wav")


def editable_digests(root: Path) -> dict[str, str]:
    """Hashes the files that a user may edit. A manifest holds these digests, which later reveal an edit."""
    return {
        str(path.relative_to(root)): hashlib.sha256(path.read_bytes()).hexdigest()[:16]
        for pattern in EDITABLE
        for path in sorted(root.glob(pattern))
        if path.is_file()
    }


def keep_edits(old: Path, fresh: Path) -> None:
    """Copies edited files into the fresh export. One that export has changed too is put beside it."""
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
            shutil.copyfile(old / name, fresh / f"{name}.previous")
            if name in exported or name.endswith(".pbtxt"):  # With no digest, code was hardly ever edited.
                displaced.append(f"{name}.previous")
    if displaced:
        kept = ", ".join(displaced)
        warn(f"this release changes some files. If you had edited them, repeat your edits from {kept}")


def added_files(old: Path, model: str) -> Iterator[str]:
    """Lists the user's own files in a model's version folder, by their paths in the repository."""
    contents = [part.content for part in ExportedPart.all_in(old)]
    editable = {name for content in contents for name in content.get("editable_files", {})}
    # What an engine builds is named after its graph, and is of no use to the next export's.
    stems = {name.partition(".")[0] for content in contents for name in content.get("files", {})}
    for path in (old / model / "1").rglob("*"):
        name = str(path.relative_to(old))
        is_ours = name in editable or name.partition(".")[0] in stems or "/__pycache__/" in name
        if not is_ours and (path.is_file() or path.is_symlink()):
            yield name
