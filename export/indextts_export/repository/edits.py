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
    exported, found, displaced = _recorded(old, "editable_files"), editable_digests(old), []
    for name, digest in editable_digests(fresh).items():
        if found.get(name, digest) in (digest, exported.get(name)):
            continue
        if name.endswith(".wav") or exported.get(name) == digest:
            shutil.copyfile(old / name, fresh / name)
            print(f"  Keeping your {name}")
        else:
            shutil.copyfile(old / name, fresh / f"{name}.previous")
            # Where no digest tells, a config may well have been edited, but code seldom is.
            if name in exported or name.endswith(".pbtxt"):
                displaced.append(f"{name}.previous")
    if displaced:
        kept = ", ".join(displaced)
        warn(f"this release changes some files. If you had edited them, repeat your edits from {kept}")


def added_files(old: Path, models: list[str]) -> Iterator[str]:
    """Lists the user's own files in these models' version folders, by their paths in the repository."""
    editable = _recorded(old, "editable_files")
    # What an engine builds is named after its graph, and is of no use to the next export's.
    stems = {name.partition(".")[0] for name in _recorded(old, "files")}
    for model in models:
        for path in (old / model / "1").rglob("*"):
            name = str(path.relative_to(old))
            is_ours = name in editable or name.partition(".")[0] in stems or "/__pycache__/" in name
            if not is_ours and (path.is_file() or path.is_symlink()):
                yield name


def _recorded(root: Path, key: str) -> dict[str, object]:
    """Returns what the manifests of all parts say of their files, under one key."""
    parts = ExportedPart.all_in(root)
    return {name: value for part in parts for name, value in part.content.get(key, {}).items()}
