"""Holds our kernels for ONNX Runtime on a CPU, which are written in C, and finds their compiled libraries.

The package's build compiles them once for each instruction set. Export copies the libraries beside the graphs
that call them, so a repository never depends on a later release's kernels.
"""

import hashlib
import os
import shutil
from functools import cache
from pathlib import Path

DOMAIN = "indextts.cpu"
LANES = 16  # A vector of the kernels holds this many floats.
SOURCES = Path(__file__).parent


def library_folder() -> Path:
    """Returns where the libraries of the present sources belong. Those of other sources are never used."""
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(SOURCES.glob("*.[ch]"))))
    return SOURCES / "built" / digest.hexdigest()[:16]


@cache
def libraries() -> list[Path]:
    """Lists the libraries. There are none in a checkout that has changed since it was installed."""
    return sorted(library_folder().glob("*.so"))


def copy_libraries(folder: Path) -> None:
    for library in libraries():
        if not (folder / library.name).exists():  # A library that is loaded must not be written to.
            # Another tracer may be copying it too, and export must never load half of one.
            partial = folder / f"{library.name}.{os.getpid()}"
            shutil.copyfile(library, partial)
            partial.replace(folder / library.name)
