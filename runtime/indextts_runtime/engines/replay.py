"""CUDA graphs: the kernels of one run at one shape, recorded once and then launched with a single call."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..manifest import GraphFacts
from .base import Buffer
from .torch_memory import TorchMemory, as_tensor

Tensors = dict[str, Tensor]
Launch = Callable[[], Tensors]
# Ties a graph to these very tensors. The flag says that the tie must last, because it will be recorded.
Bind = Callable[[Tensors, bool], Launch]


@dataclass(frozen=True)
class Recording:
    inputs: Tensors
    outputs: Tensors
    launch: Launch  # A CUDA graph holds only addresses, and this holds the memory and contexts behind them.
    graph: torch.cuda.CUDAGraph | None

    def replay(self) -> None:
        if self.graph is not None:
            self.graph.replay()
            return
        # A CPU has no graphs. It runs again on the same memory, which exercises all else.
        for name, tensor in self.launch().items():
            self.outputs[name].copy_(tensor)


class Recorder:
    """Records a process's graphs. They run one at a time, so they share their working memory."""

    def __init__(self, place: torch.device) -> None:
        self._place = place
        self._pool: Any = torch.cuda.graph_pool_handle() if place.type == "cuda" else None
        self._storage: dict[tuple[str, torch.dtype], Tensor] = {}

    def stand_in(self, name: str, value: Tensor) -> Tensor:
        """A copy at a lasting address. Recordings share it if the largest shape is recorded first."""
        key = (name, value.dtype)
        if key not in self._storage or self._storage[key].numel() < value.numel():
            self._storage[key] = torch.empty(value.numel(), dtype=value.dtype, device=self._place)
        return self._storage[key][: value.numel()].view(value.shape).copy_(value)

    def record(self, inputs: Tensors, launch: Launch) -> Recording:
        outputs = launch()  # Libraries do their one-time work now, as it cannot be recorded.
        if self._place.type != "cuda":
            return Recording(inputs, outputs, launch, None)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=self._pool, capture_error_mode="thread_local"):
            outputs = launch()
        return Recording(inputs, outputs, launch, graph)


class ReplayingEngine:
    """What the PyTorch and TensorRT engines have in common. They differ in `bind`."""

    def __init__(self, bind: Bind, facts: GraphFacts, memory: TorchMemory, recorder: Recorder) -> None:
        self.replays = facts.replayable
        self._bind, self._inputs, self._memory, self._recorder = bind, facts.inputs, memory, recorder
        self._state: Tensors = {}
        self._recordings: dict[tuple[torch.Size, ...], Recording] = {}

    def with_state(self, state: Mapping[str, Buffer]) -> "ReplayingEngine":
        bound = copy.copy(self)
        bound._state, bound._recordings = dict(state), {}
        return bound

    @torch.no_grad()
    def run(
        self, inputs: Mapping[str, Buffer], replay: bool = False, last: bool = False
    ) -> dict[str, Buffer]:
        tensors = {name: as_tensor(inputs[name]) for name in self._inputs}
        if not replay:
            uploaded = {name: self._memory.upload(tensor) for name, tensor in tensors.items()}
            return self._bind(uploaded | self._state, False)()
        shapes = tuple(tensor.shape for tensor in tensors.values())
        if shapes not in self._recordings:
            lasting = {name: self._recorder.stand_in(name, tensor) for name, tensor in tensors.items()}
            self._recordings[shapes] = self._recorder.record(lasting, self._bind(lasting | self._state, True))
        recording = self._recordings[shapes]
        for name, tensor in tensors.items():
            recording.inputs[name].copy_(tensor, non_blocking=True)
        recording.replay()
        return {
            name: tensor.clone() for name, tensor in recording.outputs.items()
        }  # The next run reuses them.
