"""A double of a card and its engines. A run takes the card's estimated time, and gives full-size tensors."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from indextts_runtime.audio.features import BANDS, MEL_HOP
from indextts_runtime.engines.decode_steps import DecodedSteps
from indextts_runtime.manifest.manifests import Manifest
from indextts_runtime.manifest.specs import GraphSpec
from indextts_runtime.tensors import Tensors

from ..gpu_budget import costs
from ..gpu_budget.cards import Kernels
from .setup import CARDS, Setup
from .timeline import PROCESSES, Timeline

MAX_STEPS = 8  # This is as in the runtime's decode loop.
CODES_PER_POSITION = 3  # A sequence stops after so many codes for each position of its prompt.
NOISE = np.random.default_rng(0).uniform(-0.2, 0.2, 1 << 20).astype(np.float32)
OUTPUT_SHAPES: dict[str, Callable[[costs.Shapes], dict[str, tuple[int, ...]]]] = {
    "semantic_encoder": lambda given: {"w2v_features": (*given["w2v_mask"], 1024)},
    "style_encoder": lambda given: {"style": (1, 192)},
    "emotion_encoder": lambda given: {"emotion": (1, 1280)},
    "speaker_latents": lambda given: {"speaker_latents": (1, 1, 1280)},
    "prompt_embedder": lambda given: {"rows": (1, 3 + given["text_ids"][1], 1280)},
    "gpt": lambda given: {},  # Only a prefill runs it by itself, and reads no result.
    "code_decoder": lambda given: {"semantic": (1, 2 * given["codes"][1], 1024)},
    "length_regulator": lambda given: {"condition": (*given["sources"], 512)},
    "flow_context": lambda given: {"context": (1, 2, given["prompt_mel"][1] + given["condition"][1], 512)},
    "flow_time": lambda given: {"modulation": (1, 36, 1024)},
    "flow_prompt": lambda given: {"keys_and_values": (1, 26, *given["context"][1:])},
    "flow_step": lambda given: {
        "next_mel": given["mel"],
        "velocity": (*given["weights"], given["mel"][1], BANDS),
    },
    "bigvgan": lambda given: {"audio": (given["mel"][0], given["mel"][1] * MEL_HOP)},
}


class OnCard:
    """A buffer on the card. It has a shape and no values, and each operation on it is one kernel."""

    def __init__(self, device: "SimulatedDevice", view: np.ndarray) -> None:
        self._device, self._view = device, view
        self.shape, self.nbytes = view.shape, view.nbytes

    def __getitem__(self, index: Any) -> "OnCard":
        return OnCard(self._device, self._view[index])

    def __setitem__(self, index: Any, value: object) -> None:
        self._device.copy(self._view[index].nbytes)

    def __len__(self) -> int:
        return len(self._view)

    def reshape(self, *shape: int) -> "OnCard":
        return self._device.empty(shape, self._view.dtype.name)

    def _elementwise(self, other: object) -> "OnCard":
        self._device.copy(self.nbytes)
        return self

    __add__ = __sub__ = __mul__ = __rmul__ = __truediv__ = _elementwise


class SimulatedDevice:
    """Implements `Device` for one model's process."""

    is_gpu = True

    def __init__(self, setup: Setup, model: str) -> None:
        self._card, self._scales = CARDS[setup.card], setup.scales
        self.name, self.gpu_bytes = setup.title, self._card.memory_bytes
        self._timeline = Timeline(Path(setup.timeline), setup.has_mps)
        self._process = PROCESSES.index(model) if model in PROCESSES else 0
        self._copies = self._copied_bytes = 0

    def open(self, path: Path, spec: GraphSpec) -> "SimulatedEngine":
        return SimulatedEngine(self, path.name, spec)

    def limit(self, weight_bytes: int, working_bytes: int) -> None:
        """Memory is not simulated, beyond the plan that the card's size gives."""

    def zeros(self, shape: tuple[int, ...], precision: str) -> OnCard:
        buffer = self.empty(shape, precision)
        self.copy(min(buffer.nbytes, 1 << 26) // 2)  # The KV cache is made only at the start.
        return buffer

    def empty(self, shape: tuple[int, ...], precision: str = "float32") -> OnCard:
        return OnCard(self, np.ndarray(shape, precision, bytes(8), strides=(0,) * len(shape)))

    def concatenate(self, buffers: list[Any], axis: int) -> OnCard:
        shape = list(buffers[0].shape)
        shape[axis] = sum(buffer.shape[axis] for buffer in buffers)
        self.copy(sum(buffer.nbytes for buffer in buffers))
        return self.empty(tuple(shape))

    def to_host(self, buffer: OnCard) -> np.ndarray:
        self.synchronize()
        return NOISE[: math.prod(buffer.shape)].reshape(buffer.shape).copy()

    def offload(self, buffer: OnCard) -> OnCard:
        self.synchronize()
        return buffer

    def synchronize(self) -> None:
        self.launch("", [])
        self._timeline.wait(self._process)

    def copy(self, size: int) -> None:
        self._copies, self._copied_bytes = self._copies + 1, self._copied_bytes + 2 * size

    def launch(self, graph: str, cost: costs.Cost, times: int = 1) -> None:
        """Queues a graph's runs, and the small kernels since the last."""
        seconds = self._card.seconds(cost)
        fill = self._card.filled_seconds(cost) / seconds if seconds else 0.7
        copies = self._card.seconds([Kernels(self._copies, self._copied_bytes)])
        self._copies = self._copied_bytes = 0
        if total := times * seconds * self._scales.get(graph, 1) + copies:
            self._timeline.queue(self._process, total, fill)


class SimulatedEngine:
    """Implements `Engine`. Like a real one, it refuses a shape that the graph was not built for."""

    def __init__(self, device: SimulatedDevice, name: str, spec: GraphSpec) -> None:
        self._device, self._name, self._spec = device, name, spec
        self.replays = spec.replayable

    def with_state(self, state: Mapping[str, object]) -> "SimulatedEngine":
        return self

    def run(
        self, inputs: Mapping[str, Any], replay: bool = False, release_memory: bool = False
    ) -> dict[str, OnCard]:
        shapes = {name: inputs[name].shape for name in self._spec.inputs}
        if self._spec.profile_for(shapes) is None:
            raise ValueError(f"no profile of {self._name} takes {shapes}")
        if self._name not in OUTPUT_SHAPES:
            raise NotImplementedError("beam search is not simulated")
        cost = costs.graph_run(self._name, shapes, self._spec.weight_bytes, bool(self._spec.int8_layers))
        self._device.launch(self._name, cost)
        return {name: self._device.empty(shape) for name, shape in OUTPUT_SHAPES[self._name](shapes).items()}


class SimulatedSteps:
    """Implements `DecodeSteps`, as the captured decode loop does."""

    max_steps = MAX_STEPS
    max_beams = 0
    reads_by_length = True

    def __init__(self, device: SimulatedDevice, manifest: Manifest) -> None:
        self._device, self._spec = device, manifest.talker
        self._is_int8 = bool(manifest.graphs["gpt"].int8_layers)

    def run(
        self, state: Tensors, draws: np.ndarray, span: int, samples: bool, beams: object = None
    ) -> DecodedSteps:
        steps, rows = draws.shape
        lengths, positions = state["lengths"], state["position"]
        cost = costs.decode_step(rows, int(lengths.sum()), int(lengths.max()), self._is_int8)
        self._device.launch("gpt", cost, steps)
        codes = (draws * self._spec.start_code).astype(int)
        codes[positions + np.arange(steps)[:, None] >= CODES_PER_POSITION * (lengths - positions)] = (
            self._spec.stop_code
        )
        self._device.synchronize()
        return DecodedSteps(codes.tolist(), None, None)
