"""Finds the parts that a repository holds, by their manifests."""

from pathlib import Path

from .manifests import (
    FORMAT,
    MANIFEST_NAME,
    OPTIONAL_MANIFEST_NAME,
    Manifest,
    OptionalManifest,
    PartManifest,
    has_format,
)


def manifest_paths(root: Path) -> list[Path]:
    """Returns the path of each part's manifest, with IndexTTS's first."""
    indextts = [root / MANIFEST_NAME] if has_indextts(root) else []
    companions = sorted(root.glob(f"*/{OPTIONAL_MANIFEST_NAME}"))
    return indextts + [path for path in companions if has_format(path, OptionalManifest.FORMAT)]


def load_manifest(root: Path, path: Path) -> PartManifest:
    return Manifest.load(root) if path.parent == root else OptionalManifest.load(root, path.parent.name)


def load_manifests(root: Path) -> list[PartManifest]:
    # If there is no part, loading the missing manifest raises the error that says how to export one.
    paths = manifest_paths(root) or [root / MANIFEST_NAME]
    return [load_manifest(root, path) for path in paths]


def has_indextts(root: Path) -> bool:
    return has_format(root / MANIFEST_NAME, FORMAT)


def is_repository(root: Path) -> bool:
    return bool(manifest_paths(root))
