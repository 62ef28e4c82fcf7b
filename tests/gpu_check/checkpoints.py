"""Finds a build's weights, or makes them."""

from pathlib import Path

from filelock import FileLock

from indextts_export import layout
from indextts_export.synthetic import write_checkpoint
from kit import KIT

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


def checkpoint_files(build: Build, work: Path) -> layout.CheckpointFiles:
    if build.checkpoint in ON_THE_HUB:
        return layout.from_hub(ON_THE_HUB[build.checkpoint])
    folder = synthetic_checkpoint(build, work) if build.has_recordings else Path(build.checkpoint)
    return layout.from_directory(folder)
