"""Runs the runtime's own stages on plain torch networks, in place of exported graphs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import nn

from indextts_runtime.engines.interface import Buffer, Device
from indextts_runtime.manifest.manifests import Manifest
from indextts_runtime.manifest.specs import GraphSpec, updated
from indextts_runtime.repository.parts import Repository
from indextts_runtime.settings import Settings

from ..checkpoint.reader import Checkpoint
from ..graphs.indextts import load_graphs
from ..graphs.indextts.acoustic import with_prompt_apart
from ..graphs.target import Target
from .reference import call, to_arrays


@dataclass
class NetworkEngine:
    """Runs one plain network behind the runtime's `Engine` interface."""

    network: nn.Module
    spec: GraphSpec
    precision: str
    state: Mapping[str, np.ndarray] = field(default_factory=dict)
    replays: bool = False

    def with_state(self, state: Mapping[str, Buffer]) -> "NetworkEngine":
        return replace(self, state=state)

    @torch.inference_mode()
    def run(
        self, inputs: Mapping[str, Buffer], replay: bool = False, release_memory: bool = False
    ) -> dict[str, Buffer]:
        arguments = {name: inputs[name] for name in self.spec.inputs}
        if self.spec.gives_new_state:  # Its span omits a prompt's new positions, which the network needs.
            arguments["span"] = np.arange(arguments["lengths"].max(), dtype=arguments["span"].dtype)
        state = [torch.from_numpy(self.state[name]) for name in self.spec.state]
        dtype = getattr(torch, self.precision)
        outputs = to_arrays(call(self.network, self.spec.outputs, arguments, state, dtype))
        if self.spec.gives_new_state:  # The plain network has appended it already, so it is read back.
            positions = arguments["lengths"][:, None] + np.arange(-arguments["rows"].shape[1], 0)
            for name, cache in self.state.items():
                outputs[updated(name)] = np.take_along_axis(cache, positions[:, None, :, None], 2)
        return outputs


class NetworkDevice:
    """Implements the runtime's `Device` interface on the CPU, with NumPy buffers.

    When a stage loads a graph, `network_of` is asked for the network of that name.
    """

    name = "the plain networks"
    is_gpu = False
    gpu_bytes = 0

    def __init__(self, network_of: Callable[[str], nn.Module], precision: str = "float32") -> None:
        self._network_of = network_of
        self._precision = precision

    def open(self, path: Path, spec: GraphSpec) -> NetworkEngine:
        return NetworkEngine(self._network_of(path.stem), spec, self._precision)

    def limit(self, weight_bytes: int, working_bytes: int) -> None:
        """Does nothing, as there is no GPU memory to bound."""

    def zeros(self, shape: tuple[int, ...], precision: str) -> np.ndarray:
        return np.zeros(shape, precision if precision == "int32" else self._precision)

    def concatenate(self, buffers: list[np.ndarray], axis: int) -> np.ndarray:
        return np.concatenate(buffers, axis)

    def to_host(self, buffer: np.ndarray) -> np.ndarray:
        return buffer

    offload = to_host


@dataclass(frozen=True)
class RepositoryOnDevice(Repository):
    """Runs a repository's graphs on the device given, whatever its manifest says."""

    chosen_device: Device = field(kw_only=True)

    @cached_property
    def device(self) -> Device:
        return self.chosen_device


def open_networks(source: Checkpoint, root: Path) -> Repository:
    """Opens the repository that was exported from `source`, with float32 networks in place of its graphs."""
    manifest = Manifest.load(root)
    graphs, _ = load_graphs(source, Target(manifest.engine, manifest.precision, manifest.device))
    networks = {graph.name: graph.network for graph in with_prompt_apart(graphs)}
    manifest = replace(manifest, precision="float32")
    settings = Settings(max_sequences=manifest.limits.max_beams)
    return RepositoryOnDevice(root, manifest, settings, chosen_device=NetworkDevice(networks.__getitem__))
