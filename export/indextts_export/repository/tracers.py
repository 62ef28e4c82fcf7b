"""Traces and saves graphs side by side, as each takes one core for seconds.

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
from ..passes.tracing import load_tracer
from ..processes import end_with_parent
from ..resources import GIGABYTE, MEMORY_PER_BYTE, memory_bytes
from .graph_file import describe, write_graph_file

# A few graphs take most of the time, so more tracers would idle.
MOST_TRACERS = 6
# With larger weights than these, the parent's float64 references need most of the cores.
SMALL_BYTES = GIGABYTE // 4
CORES_PER_LARGE_TRACER = 4

_graphs: dict[str, Graph] = {}  # A tracer inherits these, as networks are too large to send.


def tracer_count(weight_bytes: int) -> int:
    """Returns how many tracers this machine has room for, given the size of all the graphs' weights."""
    cores = usable_cores()
    if cores == 1:
        return 0
    if weight_bytes > SMALL_BYTES:
        cores //= CORES_PER_LARGE_TRACER
    # A tracer copies its graph's weights twice, and no graph of a large part has more than half of them.
    process_bytes = weight_bytes + GIGABYTE
    spare_bytes = memory_bytes() - int(MEMORY_PER_BYTE * process_bytes)
    return max(0, min(cores, spare_bytes // process_bytes, MOST_TRACERS))


@contextmanager
def traced_ahead(graphs: list[Graph], target: Target, root: Path) -> Iterator[Callable[[Graph], GraphSpec]]:
    """Yields a function that returns a graph's entry in the manifest once its file is written."""
    # The longest traces start first. Graphs that share a trace need only one, which the parent keeps.
    by_length = sorted(graphs, key=lambda graph: -len(list(graph.network.modules())))
    ahead = {graph.name: graph for graph in by_length if graph.traces is None}
    weight_bytes = sum(weight.nbytes for graph in graphs for weight in graph.network.parameters())
    count = min(tracer_count(weight_bytes), len(ahead))
    if not count:
        yield lambda graph: _write(graph, target, root)
        return
    load_tracer(with_onnx=target.engine != "torch")
    pool = ProcessPoolExecutor(count, get_context("fork"), initializer=_start_tracer, initargs=(ahead,))
    # The warning is about forking with torch's threads.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        futures = {name: pool.submit(_trace, name, target, root) for name in ahead}

    def written(graph: Graph) -> GraphSpec:
        if ahead.get(graph.name) is graph and not futures[graph.name].exception():
            return futures[graph.name].result()
        return _write(graph, target, root)

    threads = torch.get_num_threads()
    # A thread that shared its core with a tracer would keep the others spinning.
    torch.set_num_threads(max(1, min(threads, usable_cores() - count)))
    try:
        yield written
    finally:
        torch.set_num_threads(threads)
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
