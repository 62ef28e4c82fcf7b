"""Finds a build's checkpoint, downloads it or writes a synthetic one, and exports it."""

import importlib
from pathlib import Path

from filelock import FileLock

from indextts_export.checkpoint import locate
from indextts_export.checkpoint.files import CheckpointFiles
from indextts_export.checkpoint.reader import Checkpoint
from indextts_export.graphs.target import Target
from indextts_export.repository.indextts import write_repository
from indextts_export.repository.staging import staged
from indextts_export.synthetic import write_checkpoint
from testkit.conformance.kit import KIT, load_cases

from .builds import ON_THE_HUB, Build, weights_folder


def synthetic_checkpoint(name: str, work: Path) -> Path:
    folder = weights_folder(name, work)
    with FileLock(work / f"{name}.lock"):  # Several exports may want it at once.
        if not folder.exists():
            print(f"Writing the synthetic checkpoint {name}", flush=True)
            partial = folder.with_name(f"{folder.name}.partial")
            write_checkpoint(KIT / "manifests" / f"{name}.json", partial)
            partial.rename(folder)
    return folder


def checkpoint_files(build: Build, work: Path) -> CheckpointFiles:
    if build.checkpoint in ON_THE_HUB:
        return locate.from_hub(ON_THE_HUB[build.checkpoint])
    folder = synthetic_checkpoint(build.checkpoint, work) if build.has_recordings else Path(build.checkpoint)
    return locate.from_directory(folder)


def export_indextts(files: CheckpointFiles, root: Path, target: Target) -> None:
    """Exports as the `export` command does, also on a machine that lacks the text front end's packages."""
    text_ids = None
    try:
        importlib.import_module("indextts_runtime.text.frontend")
    except ModuleNotFoundError as error:
        print(f"{error.name} is not installed, so export rehearses on recorded ids", flush=True)
        text_ids = load_cases(f"tiny-{files.version}")["plain"].talker_ids(0)
    with staged(root) as fresh:
        write_repository(Checkpoint(files), fresh, target, text_ids)
