"""Works out what a manifest records of where its weights came from, so that it can be exported again."""

from collections.abc import Collection, Iterable
from pathlib import Path

from indextts_runtime.manifest.manifests import Source

from ..checkpoint.revisions import PINS
from .licenses import IN_HUB_CACHE


def source_of(checkpoint: Path, files: Iterable[Path], official: Collection[str]) -> Source:
    """Returns the options that find `files` again.

    `--checkpoint` would name them as `checkpoint`. Without it, export downloads the `official` repositories.
    """
    cached = [IN_HUB_CACHE.match(str(path)) for path in files]
    commits = {each["repository"].replace("--", "/"): each["commit"] for each in cached if each}
    is_downloaded = all(cached) and all(name in official for name in commits)
    return Source(
        checkpoint="" if is_downloaded else str(checkpoint.absolute()),
        revisions=[
            f"{name}={at}" for name, at in commits.items() if name in official and at != PINS.get(name)
        ],
    )
