"""Counts the kernels of a graph's TensorRT plan, which TensorRT-RTX builds at full size on the CPU."""

import copy
import math
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from indextts_export.graphs.target import Target
from indextts_export.repository.graph_file import write_graph_file
from testkit.doubles.built_plans import Kernel, build

from .work import POSITIONS, PRECISION, SHAPES, Work

# These lines of the builder's log are work for the host, or order two streams.
NOT_KERNELS = {"shape_call", "signal", "wait"}
ELEMENT_BYTES = {"Bool": 1, "Int8": 1, "UInt8": 1, "Half": 2, "Float": 4, "Int32": 4, "Int64": 8}


def count(network: Any) -> Work:
    """Counts one of the networks of `testkit.doubles.full_size`."""
    torch.manual_seed(0)
    module = copy.deepcopy(network.graph.network).to_empty(device="cpu")
    for weight in module.parameters():
        weight.data.normal_(std=0.02)  # The builder would merge weights that are alike.
    graph = replace(network.graph, network=module)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model", "1", f"{graph.name}.onnx")
        path.parent.mkdir(parents=True)
        spec = write_graph_file(graph, Target("tensorrt", PRECISION, "cuda"), path)
        # This is the profile that serves the standard request, cut off there so that it gives its scratch.
        profile = {
            axis: [spec.limits[0][axis][0], length, max(length, 8 if axis == "sequences" else 0)]
            for axis, length in SHAPES[graph.name].items()
            if axis in spec.limits[0]
        }
        plan = build(path, replace(spec, limits=[profile]))
    work = Work(peak_bytes=plan.scratch[0])
    kernels = [kernel for kernel in plan.kernels if kernel.kind not in NOT_KERNELS]
    work.kernels.update(kernel.kind for kernel in kernels)
    if graph.name == "gpt":
        work.bytes_moved = sum(map(_decoder_bytes, kernels))
    return work


def _decoder_bytes(kernel: Kernel) -> int:
    """The log gives each dynamic length as -1. Only in a step of one sequence is that known, to be 1."""
    total = 0
    for name, dimensions, element in kernel.tensors:
        lengths = [abs(int(length)) for length in dimensions.split(",") if length]
        if name.startswith(("keys_", "values_")):
            lengths[2] = POSITIONS
        total += math.prod(lengths) * ELEMENT_BYTES[element]
    return total
