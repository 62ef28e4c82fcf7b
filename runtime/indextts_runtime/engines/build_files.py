"""Names the files that an engine makes beside a graph, so that a change to their inputs gives a new name."""

import zlib
from functools import cache
from pathlib import Path

FAILED = "failed"  # A file with this suffix says why one of the graph's fused forms cannot be used.


def build_file(graph: Path, purpose: str, suffix: str) -> Path:
    status = graph.stat()
    key = zlib.crc32(f"{purpose} {status.st_size} {status.st_mtime_ns}".encode(), engine_code_digest())
    return graph.with_suffix(f".{key:08x}.{suffix}")


def failed_forms(graph: Path) -> list[Path]:
    return sorted(graph.parent.glob(f"{graph.stem}.*.{FAILED}"))


@cache
def engine_code_digest() -> int:
    """Hashes the source of the engines and the kernels. An upgrade may mend what failed before it."""
    digest = 0
    for folder in ("engines", "kernels"):
        for source in sorted(Path(__file__).parents[1].glob(f"{folder}/*.py")):
            digest = zlib.crc32(source.read_bytes(), digest)
    return digest
