"""What exporting any part of a repository takes, be it IndexTTS or a companion."""

import hashlib
import textwrap
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from indextts_runtime.errors import SetupError
from indextts_runtime.manifest.discovery import load_manifest, manifest_paths
from indextts_runtime.manifest.specs import GraphSpec

from ..checks.mixed_precision import ACCURACY, RANGE
from ..checks.tolerances import LIMITS
from ..graphs.graph import Graph
from ..graphs.target import Target
from ..passes.number_formats import format_of
from .graph_file import write_graph

PACKAGE = Path(__file__).parents[1]


def model_folders() -> Path:
    """A wheel carries `model_repository/` inside this package. In a checkout it is at the top."""
    packaged = PACKAGE / "model_repository"
    return packaged if packaged.is_dir() else PACKAGE.parents[1] / "model_repository"


def announce(title: str, target: Target) -> None:
    purpose = f"for {target.engine} on {target.device}, in {target.precision}, preset {target.preset}"
    print(f"Exporting {title} {purpose}", flush=True)


def write_part(graphs: list[Graph], target: Target, root: Path) -> dict[str, Any]:
    """Writes the graphs beside the files that `root` holds already. Returns what every manifest says."""
    written = {}
    for number, graph in enumerate(graphs, 1):
        print(f"  [{number:2}/{len(graphs)}] {graph.name:17}", end="", flush=True)
        began = time.monotonic()
        written[graph.name], error = write_graph(graph, target, root)
        outcome = "to be checked on the GPU" if error is None else f"differs from its network by {error:.0e}"
        print(f"{time.monotonic() - began:4.0f} s, {outcome}", flush=True)
        for note in _notes(written[graph.name], LIMITS[format_of(graph, target)].graph):
            print(textwrap.fill(note, 110, initial_indent=" " * 10, subsequent_indent=" " * 12), flush=True)
    files = {
        str(path.relative_to(root)): path.stat().st_size
        for path in sorted(root.rglob("*"))
        # Users may tune a model's config.pbtxt or replace the default voice.
        if path.is_file() and path.suffix not in (".pbtxt", ".py", ".wav")
    }
    return asdict(target) | {"graphs": written, "files": files}


def _notes(spec: GraphSpec, usual_tolerance: float) -> Iterator[str]:
    """What these weights needed that tame ones do not."""
    for reason, why in {RANGE: "they could overflow", ACCURACY: "rounding them costs too much"}.items():
        if layers := [name for name, found in spec.float32_layers.items() if found == reason]:
            yield f"These layers stay in float32, because {why}: {', '.join(layers)}"
    if spec.tolerance > usual_tolerance:
        yield f"These weights amplify float32's own rounding, so the check allows {spec.tolerance:.1e}"


def fingerprint(sources: Iterable[Path], target: Target, **options: int) -> str:
    """Changes with the checkpoint's files, the target, the options and the exporter's code."""
    digest = hashlib.sha256(f"{target}{options}".encode())
    for path in sources:
        status = path.stat()
        digest.update(f"{status.st_size}:{status.st_mtime_ns};".encode())
    for path in sorted(
        {*PACKAGE.rglob("*.py"), *model_folders().rglob("*.py"), *model_folders().rglob("*.pbtxt")}
    ):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def is_current(repository: Path, origin: str) -> bool:
    """Whether it has a whole part with this fingerprint."""
    for path in manifest_paths(repository):
        with suppress(SetupError):
            if load_manifest(repository, path).origin == origin:
                return True
    return False
