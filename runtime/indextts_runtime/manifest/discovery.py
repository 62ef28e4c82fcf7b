"""Finds the parts that a repository holds, by their manifests."""

import json
from pathlib import Path

from .manifests import (
    FORMAT,
    FORMAT_VERSION,
    MANIFEST_NAME,
    OPTIONAL_MANIFEST_NAME,
    Manifest,
    OptionalManifest,
    PartManifest,
    read_as,
)


def manifest_paths(root: Path) -> list[Path]:
    """Returns the path of each part's manifest, with IndexTTS's first."""
    indextts = [root / MANIFEST_NAME] if has_indextts(root) else []
    optional = sorted(root.glob(f"*/{OPTIONAL_MANIFEST_NAME}"))
    return indextts + [path for path in optional if read_as(path, OptionalManifest.FORMAT)]


def load_manifest(root: Path, path: Path) -> PartManifest:
    return Manifest.load(root) if path.parent == root else OptionalManifest.load(root, path.parent.name)


def load_manifests(root: Path) -> list[PartManifest]:
    """Loads the parts that have today's format. Export checks a part while others still await their turn."""
    paths = manifest_paths(root)
    current = [
        path for path in paths if json.loads(path.read_bytes()).get("format_version") == FORMAT_VERSION
    ]
    # If there is none, loading raises the error that says why.
    return [load_manifest(root, path) for path in current or paths or [root / MANIFEST_NAME]]


def has_indextts(root: Path) -> bool:
    return bool(read_as(root / MANIFEST_NAME, FORMAT))


def is_repository(root: Path) -> bool:
    return bool(manifest_paths(root))
