"""CUDA graphs: the kernels of one run at one shape, recorded once and then launched with a single call."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor

from ..manifest.specs import GraphSpec
from .interface import Buffer
from .torch_memory import TorchMemory, as_tensor

Tensors = dict[str, Tensor]
Launch = Callable[[], Tensors]
# Ties a graph to these very tensors. The flag says that the tie must last, because it will be recorded.
Bind = Callable[[Tensors, bool], Launch]


@dataclass(frozen=True, eq=False)
class CapturedGraph:
    inputs: Tensors
    outputs: Tensors
    launch: Launch  # A CUDA graph holds only addresses, and this holds the memory and contexts behind them.
    graph: torch.cuda.CUDAGraph | None

    def replay(self) -> None:
        if self.graph is not None:
            self.graph.replay()
        else:  # A CPU has no graphs. It runs again on the same memory, which exercises all else.
            _copy(self.launch(), self.outputs)


class CudaGraphCapturer:
    """Records a process's graphs. They run one at a time, so they share their working memory."""

    def __init__(self, place: torch.device) -> None:
        self._place = place
        self._pool: Any = None
        self._captured: WeakSet[CapturedGraph] = WeakSet()
        self._storage: dict[tuple[str, torch.dtype], Tensor] = {}

    def static_copy(self, name: str, value: Tensor) -> Tensor:
        """A copy at a lasting address. Recordings share it if the largest shape is recorded first."""
        key = (name, value.dtype)
        if key not in self._storage or self._storage[key].numel() < value.numel():
            self._storage[key] = torch.empty(value.numel(), dtype=value.dtype, device=self._place)
        return self._storage[key][: value.numel()].view(value.shape).copy_(value)

    def capture(self, inputs: Tensors, launch: Launch) -> CapturedGraph:
        # This first run lets the libraries do their one-time work, which cannot be recorded. The outputs get
        # shared storage too. In the pool, hundreds of recordings would each hold their own.
        outputs = {name: self.static_copy(f"output {name}", tensor) for name, tensor in launch().items()}
        if self._place.type != "cuda":
            return CapturedGraph(inputs, outputs, launch, None)
        # A pool dies with its last graph, and torch aborts a capture into a dead one. This list keeps the
        # living from being collected until the new graph has joined them.
        living = list(self._captured)
        if not living:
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


class CudaGraphEngine:
    """What the PyTorch and TensorRT engines have in common. They differ in `bind`."""

    def __init__(self, bind: Bind, spec: GraphSpec, memory: TorchMemory, capturer: CudaGraphCapturer) -> None:
        self.replays = spec.replayable
        self._bind, self._inputs, self._memory, self._capturer = bind, spec.inputs, memory, capturer
        self._state: Tensors = {}
        self._captured: dict[tuple[torch.Size, ...], CapturedGraph] = {}

    def with_state(self, state: Mapping[str, Buffer]) -> "CudaGraphEngine":
        bound = copy.copy(self)
        bound._state, bound._captured = dict(state), {}
        return bound

    @torch.no_grad()
    def run(
        self, inputs: Mapping[str, Buffer], replay: bool = False, release_memory: bool = False
    ) -> dict[str, Buffer]:
        self._memory.enter()
        tensors = {name: as_tensor(inputs[name]) for name in self._inputs}
        if not replay:
            uploaded = {name: self._memory.upload(tensor) for name, tensor in tensors.items()}
            return self._bind(uploaded | self._state, False)()
        shapes = tuple(tensor.shape for tensor in tensors.values())
        if shapes not in self._captured:
            lasting = {name: self._capturer.static_copy(name, tensor) for name, tensor in tensors.items()}
            self._captured[shapes] = self._capturer.capture(lasting, self._bind(lasting | self._state, True))
        captured = self._captured[shapes]
        _copy(tensors, captured.inputs)
        captured.replay()
        # The next run of any graph may overwrite the recording's outputs.
        return {name: tensor.clone() for name, tensor in captured.outputs.items()}
