"""Tells whether an exported part is stale, by a hash of what it was made from.

A manifest stores that hash as its `fingerprint`.
"""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from indextts_runtime.acoustic import timing
from indextts_runtime.aligner import layout
from indextts_runtime.audio import features
from indextts_runtime.companions import depformer, flow_encoder
from indextts_runtime.engines import kv_cache
from indextts_runtime.errors import SetupError
from indextts_runtime.kernels import operators
from indextts_runtime.manifest import specs
from indextts_runtime.manifest.discovery import load_manifest, manifest_paths

from .. import cpu_kernels
from ..graphs.limits import GRAPH_LIMITS
from ..graphs.target import Target
from .part import PACKAGE, model_folders

SAMPLES, SAMPLE_BYTES = 256, 1024


def fingerprint(sources: Iterable[Path], target: Target, **options: object) -> str:
    """Hashes the checkpoint's files, the target, the options and the exporter."""
    digest = hashlib.sha256(f"{target}{options}{exporter_digest()}".encode())
    for path in sources:
        status = path.stat()  # Reading gigabytes of weights would take too long.
        digest.update(f"{status.st_size}:{status.st_mtime_ns};".encode())
    return digest.hexdigest()


def exporter_digest() -> str:
    """Hashes export's code, the model folders and the runtime's constants."""
    digest = hashlib.sha256(str(_runtime_constants()).encode())
    code = {*PACKAGE.rglob("*.py"), *model_folders().rglob("*.py"), *model_folders().rglob("*.pbtxt")}
    for path in [*sorted(code), *cpu_kernels.libraries()]:
        digest.update(path.read_bytes())
    return digest.hexdigest()


def weights_digest(sources: Iterable[Path]) -> str:
    """Hashes samples from all over each file. Training changes nearly every weight, so a few tell enough."""
    digest = hashlib.sha256()
    for path in sources:
        size = path.stat().st_size
        with path.open("rb") as file:
            for sample in range(SAMPLES):
                file.seek(size * sample // SAMPLES)
                digest.update(file.read(SAMPLE_BYTES))
    return digest.hexdigest()[:12]


def is_current(repository: Path, expected: str) -> bool:
    """Says whether the repository has a complete part with this fingerprint."""
    for path in manifest_paths(repository):
        with suppress(SetupError):
            if load_manifest(repository, path).fingerprint == expected:
                return True
    return False


def _runtime_constants() -> list[object]:
    """Lists what graphs take from the runtime: their sizes, limits, constants and names.

    Values are hashed in place of the runtime's code, so that other changes to it need no new export. A
    function is represented by one of its results, and only the plain operators by their source.
    `tests/export/test_limits.py` fails if one is missing.
    """
    return [
        features.BANDS,
        features.SAMPLE_RATE,
        features.MEL_WINDOW,
        features.MEL_HOP,
        timing.most_frames(1_000_000, GRAPH_LIMITS.max_duration_factor),
        specs.DROPPED,
        specs.BEAM_CANDIDATES,
        specs.FEW_TOKENS,
        specs.PAGE_TABLE,
        specs.updated("state"),
        kv_cache.SLOT_STEP,
        depformer.STREAMS,
        depformer.step_graph(0),
        flow_encoder.GRAPH,
        [value for name, value in vars(layout).items() if name.isupper()],
        Path(operators.__file__).read_bytes(),
    ]
