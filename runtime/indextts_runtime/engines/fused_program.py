"""Gives an exported program in its faster forms: with our kernels in it, and compiled."""

from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx
from torch.export import ExportedProgram

from ..manifest.specs import GraphSpec
from .cuda_graphs import Bind, positional_bind
from .kernel_passes import channels_last, convolution_weights, with_kernels


class FlatProgram(NamedTuple):
    """Holds a graph that takes its weights, its inputs and its state, and that returns only its outputs."""

    module: fx.GraphModule
    weights: list[Tensor]
    dtypes: dict[str, torch.dtype]  # These are the types of the inputs and the state.


def flatten(exported: ExportedProgram, spec: GraphSpec, device: torch.device) -> FlatProgram:
    """Takes the program apart. Its graph then makes tensors on `device`, but its weights are not moved."""
    module = exported.graph_module
    stored: dict[str, Any] = {**exported.state_dict, **exported.constants}
    convolving = convolution_weights(module)
    weights = []
    for each in exported.graph_signature.input_specs:
        if each.target is not None:
            weight = stored[each.target].detach()
            weights.append(channels_last(weight) if each.arg.name in convolving else weight.contiguous())

    placeholders = module.graph.find_nodes(op="placeholder")[len(weights) :]
    names = [*spec.inputs, *spec.state]
    dtypes = {name: node.meta["val"].dtype for name, node in zip(names, placeholders, strict=True)}
    for node in module.graph.nodes:
        if "device" in node.kwargs:
            node.update_kwarg("device", device)
    output = module.graph.output_node()
    output.args = (output.args[0][: len(spec.outputs)],)
    module.recompile()
    return FlatProgram(module, weights, dtypes)


class FusedProgram:
    """Holds a program's weights on the device, once, for all its forms."""

    def __init__(self, exported: ExportedProgram, spec: GraphSpec, device: torch.device) -> None:
        self._spec, self._device = spec, device
        self.module, weights, self._dtypes = flatten(exported, spec, device)
        self._weights = [weight.to(device) for weight in weights]

    def uncompiled(self, kernels: Collection[str]) -> Bind:
        """Returns the graph with the kernels named, which torch runs one operator at a time."""
        module = with_kernels(self.module, kernels) if kernels else self.module
        return positional_bind(partial(module, *self._weights), self._spec)

    def compiled(self, kernels: Collection[str], path: Path, device_name: str) -> Bind:
        """Returns the graph with the kernels named, and with all that lies between them fused."""
        from . import compiler  # It is imported here, because importing Inductor takes seconds.

        module = with_kernels(self.module, kernels)

        def compile_now() -> Any:
            inputs, _ = compiler.symbolic_inputs(self._spec, self._weights, self._dtypes, self._device)
            return compiler.compile_graph(module, inputs)

        artifact = compiler.load_or_compile(path, f"{device_name} {self._device} {kernels}", compile_now)
        return positional_bind(partial(artifact, *self._weights), self._spec)
