"""Runs graphs with ONNX Runtime on a GPU. Inputs, outputs and state are bound in place, in GPU memory."""

from collections.abc import Mapping
from pathlib import Path

import onnxruntime
import torch

from ..errors import EngineError
from ..manifest.specs import GraphSpec, updated
from .interface import Buffer
from .onnx_cpu import session_options
from .torch_memory import TorchMemory

PROVIDER = "CUDAExecutionProvider"
# These are the numbers of `onnx.TensorProto.DataType`.
ONNX_TYPES = {torch.float32: 1, torch.int32: 6, torch.bool: 9, torch.float16: 10, torch.bfloat16: 16}


class BoundOnnxEngine:
    """Runs one session on torch tensors, which it binds by their addresses."""

    replays = False

    def __init__(
        self,
        session: onnxruntime.InferenceSession,
        spec: GraphSpec,
        device: TorchMemory,
        state: Mapping[str, Buffer],
    ) -> None:
        self._session = session
        self._spec = spec
        self._device = device
        self._state = state  # The binding holds only addresses, so this keeps the memory alive.
        self._device_type_and_index = (device.torch_device.type, device.torch_device.index or 0)
        self._binding = session.io_binding()
        self._bind_outputs()  # They are bound before the state, so that they come first in the results.
        for name, buffer in state.items():
            self._binding.bind_input(name, *self._address(buffer))
            self._binding.bind_output(updated(name), *self._address(buffer))

    def with_state(self, state: Mapping[str, Buffer]) -> "BoundOnnxEngine":
        return BoundOnnxEngine(self._session, self._spec, self._device, state)

    def run(
        self, inputs: Mapping[str, Buffer], replay: bool = False, release_memory: bool = False
    ) -> dict[str, Buffer]:
        tensors = {name: self._device.upload(inputs[name]) for name in self._spec.inputs}
        for name, tensor in tensors.items():
            self._binding.bind_input(name, *self._address(tensor))
        self._bind_outputs()
        if self._device.is_gpu:  # The session has a stream of its own, and waits for it before it returns.
            torch.cuda.current_stream(self._device.torch_device).synchronize()
        self._session.run_with_iobinding(self._binding)
        values = self._binding.get_outputs_as_ortvaluevector()
        return {name: torch.from_dlpack(values.dlpack_at(i)) for i, name in enumerate(self._spec.outputs)}

    def _bind_outputs(self) -> None:
        """Binds the outputs afresh. Otherwise a run would reuse the last one's memory and shape."""
        for name in self._spec.outputs:
            self._binding.bind_output(name, *self._device_type_and_index)

    def _address(self, tensor: torch.Tensor) -> tuple[object, ...]:
        return *self._device_type_and_index, ONNX_TYPES[tensor.dtype], tuple(tensor.shape), tensor.data_ptr()


class OnnxCuda(TorchMemory):
    """Implements `Device` with ONNX Runtime's CUDA provider."""

    def __init__(self, device_name: str) -> None:
        super().__init__(device_name, f"ONNX Runtime {onnxruntime.__version__}")
        if PROVIDER not in onnxruntime.get_available_providers():
            raise EngineError(
                "a GPU was asked for, but this ONNX Runtime has no CUDA provider. Uninstall onnxruntime and "
                'install this package with the "gpu" extra: the two overwrite each other.'
            )
        onnxruntime.preload_dlls()  # This loads the CUDA and cuDNN libraries that torch's wheels brought.
        self._working_bytes = self.gpu_bytes

    def limit(self, weight_bytes: int, working_bytes: int) -> None:
        super().limit(weight_bytes, working_bytes)
        self._working_bytes = working_bytes

    def open(self, path: Path, spec: GraphSpec) -> BoundOnnxEngine:
        self.make_current()
        settings = {
            "device_id": self.torch_device.index,
            "use_tf32": 0,  # TF32 would make float32 less precise.
            "cudnn_conv_algo_search": "HEURISTIC",  # The default times every algorithm at every new length.
            "cudnn_conv_use_max_workspace": 0,
            "arena_extend_strategy": "kSameAsRequested",
            "gpu_mem_limit": spec.weight_bytes + self._working_bytes,
        }
        options, providers = session_options(threads=1), [(PROVIDER, settings)]
        session = onnxruntime.InferenceSession(path, options, providers=providers, enable_fallback=0)
        # If the provider fails to load, ONNX Runtime only logs it, and makes a session for the CPU.
        if PROVIDER not in session.get_providers():
            raise EngineError("a GPU was asked for, but ONNX Runtime's CUDA provider did not load; see above")
        return BoundOnnxEngine(session, spec, self, {})
