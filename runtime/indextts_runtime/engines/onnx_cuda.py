"""ONNX Runtime on a GPU. Inputs, outputs and state are bound where they lie, in GPU memory."""

from collections.abc import Mapping
from pathlib import Path

import onnxruntime
import torch

from ..errors import SetupError
from ..manifest.specs import GraphSpec
from .interface import Buffer, updated
from .onnx_cpu import session_options
from .torch_memory import TorchMemory

PROVIDER = "CUDAExecutionProvider"
ONNX_TYPES = {torch.float32: 1, torch.int32: 6, torch.bool: 9, torch.float16: 10, torch.bfloat16: 16}


class BoundOnnxEngine:
    replays = False

    def __init__(
        self,
        session: onnxruntime.InferenceSession,
        spec: GraphSpec,
        memory: TorchMemory,
        state: Mapping[str, Buffer],
    ) -> None:
        self._session, self._spec, self._memory, self._state = session, spec, memory, state
        self._place = (memory.place.type, memory.place.index or 0)
        self._binding = session.io_binding()
        self._bind_outputs()  # Before the state, so that they come first in the results.
        for name, buffer in state.items():
            self._binding.bind_input(name, *self._address(buffer))
            self._binding.bind_output(updated(name), *self._address(buffer))

    def with_state(self, state: Mapping[str, Buffer]) -> "BoundOnnxEngine":
        return BoundOnnxEngine(self._session, self._spec, self._memory, state)

    def run(
        self, inputs: Mapping[str, Buffer], replay: bool = False, release_memory: bool = False
    ) -> dict[str, Buffer]:
        tensors = {name: self._memory.upload(inputs[name]) for name in self._spec.inputs}
        for name, tensor in tensors.items():
            self._binding.bind_input(name, *self._address(tensor))
        self._bind_outputs()
        if self._memory.memory:  # The session has a stream of its own, and waits for it before it returns.
            torch.cuda.current_stream(self._memory.place).synchronize()
        self._session.run_with_iobinding(self._binding)
        values = self._binding.get_outputs_as_ortvaluevector()
        return {
            name: torch.from_dlpack(values.dlpack_at(index)) for index, name in enumerate(self._spec.outputs)
        }

    def _bind_outputs(self) -> None:
        """For each run, or the last one's memory and shape would be reused."""
        for name in self._spec.outputs:
            self._binding.bind_output(name, *self._place)

    def _address(self, tensor: torch.Tensor) -> tuple[object, ...]:
        return *self._place, ONNX_TYPES[tensor.dtype], tuple(tensor.shape), tensor.data_ptr()


class OnnxCuda(TorchMemory):
    def __init__(self, place: str) -> None:
        super().__init__(place, f"ONNX Runtime {onnxruntime.__version__}")
        if PROVIDER not in onnxruntime.get_available_providers():
            raise SetupError(
                "a GPU was asked for, but this ONNX Runtime has no CUDA provider. Uninstall onnxruntime and "
                'install this package with the "gpu" extra: the two overwrite each other.'
            )
        onnxruntime.preload_dlls()  # The CUDA and cuDNN libraries that torch's wheels brought.
        self._working_memory = self.memory

    def limit(self, weights: int, others: int) -> None:
        super().limit(weights, others)
        self._working_memory = others

    def open(self, path: Path, spec: GraphSpec) -> BoundOnnxEngine:
        self.enter()
        settings = {
            "device_id": self.place.index,
            "use_tf32": 0,  # So that float32 means float32.
            "cudnn_conv_algo_search": "HEURISTIC",  # The default times every algorithm at every new length.
            "cudnn_conv_use_max_workspace": 0,
            "arena_extend_strategy": "kSameAsRequested",
            "gpu_mem_limit": spec.weight_bytes + self._working_memory,
        }
        providers = [(PROVIDER, settings)]
        session = onnxruntime.InferenceSession(
            path, session_options(1), providers=providers, enable_fallback=0
        )
        # If the provider fails to load, ONNX Runtime only logs it, and makes a session for the CPU.
        if PROVIDER not in session.get_providers():
            raise SetupError("a GPU was asked for, but ONNX Runtime's CUDA provider did not load; see above")
        return BoundOnnxEngine(session, spec, self, {})
