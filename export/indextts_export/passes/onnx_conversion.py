"""Traces a module and converts it to ONNX, running its operators on fake tensors only once.

Left to itself, `torch.onnx.export` runs them three more times: twice to decompose some, and once to promote
types. With symbolic shapes each run is as slow as the trace. The shortcuts here give the same model.
"""

import copy
import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any
from unittest import mock

import torch
from onnxscript import ir
from torch import fx, nn
from torch.export import ExportedProgram
from torch.fx.experimental.proxy_tensor import decompose
from torch.onnx._internal.exporter._registration import ONNXRegistry

OPSET = 24
aten = torch.ops.aten
# `torch.onnx.export` always decomposes these, since they have no ONNX translation or may return a view.
COMPOSITES = [
    aten.__and__.Tensor,
    aten.__or__.Tensor,
    aten._batch_norm_impl_index.default,
    aten.batch_norm.default,
    aten.chunk.default,
    aten.contiguous.default,
    aten.conv_transpose1d.default,
    aten.expand_as.default,
    aten.flatten.using_ints,
    aten.narrow.default,
    aten.native_batch_norm.default,
    aten.numpy_T.default,
    aten.reshape.default,
    aten.square.default,
    aten.to.dtype,
    aten.unflatten.int,
    aten.view_as.default,
]
DECOMPOSITIONS = {operator: operator.decompose for operator in COMPOSITES} | {
    aten.rsub.Scalar: lambda x, other, alpha=1: torch.sub(other, x, alpha=alpha)
}
ASSERTIONS = [aten._assert_tensor_metadata.default, aten._assert_scalar.default]  # The converter drops them.

# Building the registry takes a second, and `torch.onnx.export` would build one for each graph.
operator_registry = cache(ONNXRegistry.from_torchlib)
logging.getLogger("torch.onnx").setLevel(logging.ERROR)


def decomposing(module: nn.Module) -> nn.Module:
    """Returns a shallow copy of the module, whose trace has the parts of each operator that ONNX lacks."""
    copied = copy.copy(module)
    copied.forward = decompose(DECOMPOSITIONS)(copied.forward)
    return copied


def convert(
    program: ExportedProgram, inputs: list[str] | None = None, outputs: list[str] | None = None
) -> ir.Model:
    """Converts the program, which it changes. This is fastest if its module was traced `decomposing`."""
    with (
        mock.patch.object(ONNXRegistry, "from_torchlib", staticmethod(operator_registry)),
        nullcontext() if untranslatable(program) else _skipping_decomposition(program),
        _reusing_traced_values(program),
    ):
        onnx = torch.onnx.export(
            program,
            input_names=inputs,
            output_names=outputs,
            opset_version=OPSET,
            optimize=False,  # Its pattern rewriting doubles the export time, and engines do their own.
            verbose=False,
        )
    assert onnx is not None
    return onnx.model


def untranslatable(program: ExportedProgram) -> set[Any]:
    """Returns the program's operators that must still be decomposed."""
    registry = operator_registry(opset_version=OPSET)
    operators: set[Any] = {node.target for node in program.graph.nodes if node.op == "call_function"}
    return {
        operator
        for operator in operators.difference(ASSERTIONS)
        if getattr(operator, "namespace", "") != "onnx" and not registry.is_registered(operator)
    }


@contextmanager
def _skipping_decomposition(program: ExportedProgram) -> Iterator[None]:
    with (
        mock.patch.object(program, "run_decompositions", lambda table: program),
        mock.patch("torch.export.default_decompositions", dict),  # The table is slow to build, too.
    ):
        yield


@contextmanager
def _reusing_traced_values(program: ExportedProgram) -> Iterator[None]:
    """Makes an interpreter run only the calls that have changed since the trace."""

    def call_of(node: fx.Node) -> tuple[Any, ...]:
        return node.target, node.args, node.kwargs

    calls = [node for node in program.graph.nodes if node.op == "call_function" and "val" in node.meta]
    traced = {node: call_of(node) for node in calls}
    run_node = fx.Interpreter.run_node

    def run_if_changed(interpreter: fx.Interpreter, node: fx.Node) -> Any:
        return node.meta["val"] if traced.get(node) == call_of(node) else run_node(interpreter, node)

    with mock.patch.object(fx.Interpreter, "run_node", run_if_changed):
        yield
