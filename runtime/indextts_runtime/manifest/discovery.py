"""Finds the parts that a repository holds, by their manifests."""

from pathlib import Path

from .manifests import (
    COMPANION_NAME,
    FORMAT,
    MANIFEST_NAME,
    CompanionManifest,
    Manifest,
    PartManifest,
    has_format,
)


def manifest_paths(root: Path) -> list[Path]:
    """Of every part that is there, IndexTTS first."""
    own = [root / MANIFEST_NAME] if has_indextts(root) else []
    companions = sorted(root.glob(f"*/{COMPANION_NAME}"))
    return own + [path for path in companions if has_format(path, CompanionManifest.FORMAT)]


def load_manifest(root: Path, path: Path) -> PartManifest:
    return Manifest.load(root) if path.parent == root else CompanionManifest.load(root, path.parent.name)


def load_manifests(root: Path) -> list[PartManifest]:
    paths = manifest_paths(root) or [root / MANIFEST_NAME]  # With none, loading says what to do.
    return [load_manifest(root, path) for path in paths]


def has_indextts(root: Path) -> bool:
    return has_format(root / MANIFEST_NAME, FORMAT)


def is_repository(root: Path) -> bool:
    return bool(manifest_paths(root))
