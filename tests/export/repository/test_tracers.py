"""Graphs that are traced side by side are those that one process would write."""

import os

import pytest
import torch

from indextts_export.graphs.graph import Axis, Graph, floats
from indextts_export.graphs.target import Target
from indextts_export.repository import tracers
from indextts_export.repository.part import write_part

pytestmark = pytest.mark.heavy
GIGABYTE = 10**9


def graphs():
    torch.manual_seed(0)
    rows = Axis("rows", (2, 1, 3), (1, 1, 8))
    return [
        Graph(f"layer_{n}", ["model"], torch.nn.Linear(8, 4).eval(), {"x": floats(rows, 8)}, ["y"])
        for n in range(3)
    ]


@pytest.mark.parametrize("engine", ["torch", "onnxruntime"])
@pytest.mark.parametrize("crashes", [False, True])
def test_tracers_write_the_graphs_and_the_parent_covers_for_one_that_crashes(
    tmp_path, monkeypatch, engine, crashes
):
    monkeypatch.setattr(tracers, "tracer_count", lambda _: 0)
    alone = write_part(graphs(), Target(engine), tmp_path / "alone")
    parent, write, in_parent = os.getpid(), tracers.write_graph_file, []

    def noting(graph, *arguments):
        if os.getpid() == parent:
            in_parent.append(graph.name)
        elif crashes:
            os._exit(1)
        return write(graph, *arguments)

    monkeypatch.setattr(tracers, "write_graph_file", noting)
    monkeypatch.setattr(tracers, "tracer_count", lambda _: 2)
    together = write_part(graphs(), Target(engine), tmp_path / "together")

    assert together["graphs"] == alone["graphs"] and together["files"].keys() == alone["files"].keys()
    assert len(in_parent) == 3 * crashes


@pytest.mark.parametrize(
    ("cores", "gigabytes", "weights", "count"),
    [
        (2, 64, 5, 0),
        (16, 128, 5, 4),
        (16, 12, 5, 0),
        (64, 20, 5, 2),
        (1, 8, 0, 0),
        (2, 8, 0, 2),
        (8, 2, 0, 0),
    ],
)
def test_their_number_follows_the_cores_and_the_memory(monkeypatch, cores, gigabytes, weights, count):
    monkeypatch.setattr(tracers, "usable_cores", lambda: cores)
    monkeypatch.setattr(tracers, "memory_bytes", lambda: gigabytes * GIGABYTE)
    assert tracers.tracer_count(weights * GIGABYTE) == count
