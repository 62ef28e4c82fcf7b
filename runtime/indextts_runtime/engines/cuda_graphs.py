"""Captures the kernels of one run at one shape as a CUDA graph, which is then replayed with a single call."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol
from weakref import WeakSet

import torch
from torch import Tensor

from ..manifest.specs import GraphSpec
from .interface import Buffer
from .self_check import GraphChecker
from .torch_memory import TorchMemory, as_tensor

Tensors = dict[str, Tensor]
Launch = Callable[[], Tensors]  # It runs a graph on the tensors that were bound, and returns the outputs.


class Bind(Protocol):
    """Binds a graph to the memory of these very tensors. Each kind of engine supplies its own."""

    def __call__(self, tensors: Tensors, for_capture: bool) -> Launch:
        """Binds the tensors. With `for_capture`, the binding stays valid while a CUDA graph replays it."""


def positional_bind(forward: Callable[..., Any], spec: GraphSpec) -> Bind:
    """Binds a function that takes a graph's inputs and then its state, and returns its outputs first."""

    def bind(tensors: Tensors, for_capture: bool) -> Launch:
        arguments = [tensors[name] for name in [*spec.inputs, *spec.state]]

        def launch() -> Tensors:
            result = forward(*arguments)
            outputs = result if isinstance(result, tuple | list) else (result,)
            return dict(zip(spec.outputs, outputs, strict=False))

        return launch

    return bind


@dataclass(frozen=True, eq=False)
class CapturedGraph:
    """Holds one CUDA graph, with the static tensors that it reads and writes."""

    inputs: Tensors
    outputs: Tensors
    launch: Launch  # A CUDA graph holds only addresses, and this holds the memory and contexts behind them.
    graph: torch.cuda.CUDAGraph | None

    def replay(self) -> None:
        if self.graph is not None:
            self.graph.replay()
        else:  # A CPU has no CUDA graphs. It runs again on the same memory, which exercises everything else.
            _copy(self.launch(), self.outputs)


class CudaGraphCapturer:
    """Captures a process's CUDA graphs. They run one at a time, so they share their working memory."""

    def __init__(self, torch_device: torch.device) -> None:
        self._torch_device = torch_device
        self._pool: Any = None
        self._captured: WeakSet[CapturedGraph] = WeakSet()
        self._storage: dict[tuple[str, torch.dtype], Tensor] = {}

    def static_copy(self, name: str, value: Tensor) -> Tensor:
        """Copies a tensor to a fixed address, which graphs share if the largest shape is captured first."""
        key = (name, value.dtype)
        if key not in self._storage or self._storage[key].numel() < value.numel():
            self._storage[key] = torch.empty(value.numel(), dtype=value.dtype, device=self._torch_device)
        return self._storage[key][: value.numel()].view(value.shape).copy_(value)

    def capture(self, inputs: Tensors, launch: Launch) -> CapturedGraph:
        """Captures `launch`, which must be bound to `inputs`, and those must be static copies."""
        # This warm-up lets the libraries do their one-time work, which cannot be captured. The outputs get
        # shared storage too, because in the pool hundreds of graphs would each hold their own.
        outputs = {name: self.static_copy(f"output {name}", tensor) for name, tensor in launch().items()}
        if self._torch_device.type != "cuda":
            return CapturedGraph(inputs, outputs, launch, None)
        # A pool is freed with its last graph, and torch aborts a capture into a freed pool. This list keeps
        # the pool's graphs from being collected until the new graph has joined them.
        live_graphs = list(self._captured)
        if not live_graphs:
            self._pool = torch.cuda.graph_pool_handle()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=self._pool, capture_error_mode="thread_local"):
            _copy(launch(), outputs)
        captured = CapturedGraph(inputs, outputs, launch, graph)
        self._captured.add(captured)
        return captured


def _copy(sources: Tensors, targets: Tensors) -> None:
    for name, tensor in sources.items():
        targets[name].copy_(tensor, non_blocking=True)


class CudaGraphDevice(TorchMemory):
    """Holds what the devices of PyTorch and TensorRT share: their memory and their CUDA graphs."""

    def __init__(self, device_name: str, library: str, fuses: bool) -> None:
        super().__init__(device_name, library)
        self.capturer = CudaGraphCapturer(self.torch_device)
        self.fuses = fuses  # If true, graphs run in their fused forms wherever those pass their checks.
        self.kernels_in_use: set[str] = set()
        self.checker = GraphChecker()

    def open(self, path: Path, spec: GraphSpec) -> "CudaGraphEngine":
        raise NotImplementedError


class CudaGraphEngine:
    """Runs a graph directly, or replays a CUDA graph of it. PyTorch and TensorRT differ only in `bind`."""

    def __init__(self, bind: Bind, spec: GraphSpec, device: CudaGraphDevice) -> None:
        self.replays = spec.replayable
        self._bind = bind
        self._inputs = spec.inputs
        self._device = device
        self._capturer = device.capturer
        self._state: Tensors = {}
        self._captured: dict[tuple[torch.Size, ...], CapturedGraph] = {}

    def with_state(self, state: Mapping[str, Buffer]) -> "CudaGraphEngine":
        bound = copy.copy(self)
        bound._state = dict(state)
        bound._captured = {}  # A CUDA graph holds the addresses of the state that it was captured with.
        return bound

    def bind(self, inputs: Mapping[str, Buffer]) -> Launch:
        return self._bind({name: inputs[name] for name in self._inputs} | self._state, for_capture=True)

    @torch.no_grad()
    def run(
        self, inputs: Mapping[str, Buffer], replay: bool = False, release_memory: bool = False
    ) -> dict[str, Buffer]:
        self._device.make_current()
        tensors = {name: as_tensor(inputs[name]) for name in self._inputs}
        if replay:
            return self._replay(tensors)
        uploaded = {name: self._device.upload(tensor) for name, tensor in tensors.items()}
        launch = self._bind(uploaded | self._state, for_capture=False)
        return launch()

    def _replay(self, tensors: Tensors) -> Tensors:
        shapes = tuple(tensor.shape for tensor in tensors.values())
        if shapes not in self._captured:
            static = {name: self._capturer.static_copy(name, tensor) for name, tensor in tensors.items()}
            self._captured[shapes] = self._capturer.capture(static, self.bind(static))
        captured = self._captured[shapes]
        _copy(tensors, captured.inputs)
        captured.replay()
        # The next run of any graph may overwrite the static outputs.
        return {name: tensor.clone() for name, tensor in captured.outputs.items()}
