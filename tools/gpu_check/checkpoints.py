"""Finds a build's checkpoint, downloads it, or writes a synthetic one."""

from pathlib import Path

from filelock import FileLock

from indextts_export.checkpoint import locate
from indextts_export.checkpoint.files import CheckpointFiles
from indextts_export.synthetic import write_checkpoint
from tests.support.kit import KIT

from .builds import ON_THE_HUB, Build


def synthetic_checkpoint(build: Build, work: Path) -> Path:
    folder = build.weights(work)
    with FileLock(work / f"{build.checkpoint}.lock"):  # Several exports may want it at once.
        if not folder.exists():
            print(f"Writing the synthetic checkpoint {build.checkpoint}", flush=True)
            partial = folder.with_name(f"{folder.name}.partial")
            write_checkpoint(KIT / "manifests" / f"{build.checkpoint}.json", partial)
            partial.rename(folder)
    return folder


def checkpoint_files(build: Build, work: Path) -> CheckpointFiles:
    if build.checkpoint in ON_THE_HUB:
        return locate.from_hub(ON_THE_HUB[build.checkpoint])
    folder = synthetic_checkpoint(build, work) if build.has_recordings else Path(build.checkpoint)
    return locate.from_directory(folder)
