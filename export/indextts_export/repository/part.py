"""Holds the steps that every part of a repository shares, whether it is IndexTTS or a companion."""

import gc
import shutil
import textwrap
import time
from collections.abc import Container, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from indextts_runtime.manifest.specs import GraphSpec

from ..checks.mixed_precision import ACCURACY, RANGE
from ..checks.tolerances import TOLERANCES
from ..graphs.graph import Graph
from ..graphs.target import Target
from ..passes.number_formats import format_of
from .checked_graph import write_graph
from .edits import editable_digests
from .tracers import traced_ahead

PACKAGE = Path(__file__).parents[1]
LARGE_BYTES = 100_000_000
EXPLANATIONS = {RANGE: "they could overflow", ACCURACY: "rounding them costs too much"}


def model_folders() -> Path:
    """Finds `model_repository/`, which is inside this package in a wheel and at the top of a checkout."""
    packaged = PACKAGE / "model_repository"
    return packaged if packaged.is_dir() else PACKAGE.parents[1] / "model_repository"


def copy_model_folder(model: str, root: Path) -> None:
    shutil.copytree(model_folders() / model, root / model, ignore=shutil.ignore_patterns("__pycache__"))


def announce(title: str, target: Target) -> None:
    purpose = f"for {target.engine} on {target.device}, in {target.precision}, preset {target.preset}"
    print(f"Exporting {title} {purpose}", flush=True)


def write_part(graphs: list[Graph], target: Target, root: Path) -> dict[str, Any]:
    """Writes the graphs beside the files already in `root`. Returns the fields that all manifests have."""
    written = {}
    with traced_ahead(graphs, target, root) as write:
        for number, graph in enumerate(graphs, 1):
            print(f"  [{number:2}/{len(graphs)}] {graph.name:17}", end="", flush=True)
            began = time.monotonic()
            written[graph.name], error = write_graph(graph, target, root, write)
            if sum(weight.nbytes for weight in graph.network.parameters()) > LARGE_BYTES:
                gc.collect()  # A traced model is full of cycles, and would keep its copy of the weights.
            outcome = (
                "to be checked on the GPU" if error is None else f"differs from its network by {error:.0e}"
            )
            print(f"{time.monotonic() - began:4.0f} s, {outcome}", flush=True)
            for note in _notes(written[graph.name], TOLERANCES[format_of(graph, target)].graph):
                print(
                    textwrap.fill(note, 110, initial_indent=" " * 10, subsequent_indent=" " * 12), flush=True
                )
    editable = editable_digests(root)
    return asdict(target) | {
        "graphs": written,
        "files": _file_sizes(root, editable),
        "editable_files": editable,
    }


def _file_sizes(root: Path, editable: Container[str]) -> dict[str, int]:
    return {
        str(path.relative_to(root)): path.stat().st_size
        for path in sorted(root.rglob("*"))
        if path.is_file() and path.suffix != ".py" and str(path.relative_to(root)) not in editable
    }


def _notes(spec: GraphSpec, usual_tolerance: float) -> Iterator[str]:
    """Tells the user about any special treatment that these weights needed."""
    for reason, explanation in EXPLANATIONS.items():
        layers = [name for name, found in spec.float32_layers.items() if found == reason]
        if layers:
            yield f"These layers stay in float32, because {explanation}: {', '.join(layers)}"
    if spec.int8_layers:
        yield f"{len(spec.int8_layers)} layers can afford 8-bit weights, and have them"
    if spec.tolerance > usual_tolerance:
        yield f"These weights amplify float32's own rounding, so the check allows {spec.tolerance:.1e}"
