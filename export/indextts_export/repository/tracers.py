"""Traces and saves graphs side by side, as each takes one core for up to a minute.

The tracers are forked, and so share the weights. They only write files: the parent checks each graph, and
writes it again itself if its tracer has failed.
"""

import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path

import torch

from indextts_runtime.engines.host_cpu import usable_cores
from indextts_runtime.manifest.specs import GraphSpec

from ..graphs.graph import Graph
from ..graphs.target import Target
from ..processes import end_with_parent
from ..resources import FULL_SIZE_BYTES, GIGABYTE, MEMORY_PER_BYTE, memory_bytes
from .graph_file import describe, write_graph_file

# The parent's float64 references use the other cores. A few graphs take most of the time, so few tracers do.
CORES_PER_TRACER = 4
MOST_TRACERS = 6
TRACER_BYTES = 6 * GIGABYTE  # The largest graph's weights are copied twice while they are saved.

_graphs: dict[str, Graph] = {}  # A tracer inherits these, as networks are too large to send.


def tracer_count() -> int:
    spare_bytes = memory_bytes() - int(MEMORY_PER_BYTE * FULL_SIZE_BYTES)
    return max(0, min(usable_cores() // CORES_PER_TRACER, spare_bytes // TRACER_BYTES, MOST_TRACERS))


@contextmanager
def traced_ahead(graphs: list[Graph], target: Target, root: Path) -> Iterator[Callable[[Graph], GraphSpec]]:
    """Yields a function that returns a graph's entry in the manifest once its file is written."""
    # Graphs that share a trace need only one, which the parent keeps.
    ahead = {graph.name: graph for graph in graphs if graph.traces is None or target.engine == "torch"}
    count = min(tracer_count(), len(ahead))
    if not count:
        yield lambda graph: _write(graph, target, root)
        return
    pool = ProcessPoolExecutor(count, get_context("fork"), initializer=_start_tracer, initargs=(ahead,))
    with warnings.catch_warnings(
        action="ignore", category=DeprecationWarning
    ):  # It is about torch's threads.
        futures = {name: pool.submit(_trace, name, target, root) for name in ahead}

    def written(graph: Graph) -> GraphSpec:
        if ahead.get(graph.name) is graph and not futures[graph.name].exception():
            return futures[graph.name].result()
        return _write(graph, target, root)

    try:
        yield written
    finally:
        pool.shutdown(cancel_futures=True)


def _start_tracer(graphs: dict[str, Graph]) -> None:
    end_with_parent()
    torch.set_num_threads(1)  # The parent's threads do not survive a fork, and a second would wait for them.
    _graphs.update(graphs)


def _trace(name: str, target: Target, root: Path) -> GraphSpec:
    return _write(_graphs[name], target, root)


def _write(graph: Graph, target: Target, root: Path) -> GraphSpec:
    path = root / describe(graph, target).path
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_graph_file(graph, target, path)
