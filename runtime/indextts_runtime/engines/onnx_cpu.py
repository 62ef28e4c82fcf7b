"""Runs graphs with ONNX Runtime on the CPU. Its buffers are NumPy arrays, and it needs no torch."""

import math
import mmap
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnxruntime

from ..manifest.specs import GraphSpec, updated
from .host_cpu import cpu_name, instruction_set, prepare_to_flush_subnormals, usable_cores
from .interface import Buffer

# Without this, ONNX Runtime keeps the memory of the largest run that it has ever had.
RELEASE_MEMORY = onnxruntime.RunOptions()
RELEASE_MEMORY.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")


def session_options(threads: int) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    # With a count given, ONNX Runtime does not pin threads to cores, where other stages would collide.
    options.intra_op_num_threads = threads or usable_cores()
    # Several stages share the cores, so an idle pool must not spin.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    prepare_to_flush_subnormals()
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    # This fused norm finds the variance in one pass, which fails where all channels share a large offset.
    options.add_session_config_entry("optimization.disable_specified_optimizers", "SkipLayerNormFusion")
    options.enable_mem_pattern = False  # A pattern suits one shape, and no two requests have the same.
    options.log_severity_level = 3  # This logs errors only.
    return options


class OnnxCpuEngine:
    """Runs one session. State that is updated in place is bound as both an input and an output."""

    replays = False

    def __init__(
        self, session: onnxruntime.InferenceSession, spec: GraphSpec, state: Mapping[str, np.ndarray]
    ) -> None:
        self._session = session
        self._spec = spec
        self._state = state  # The binding holds only addresses, so this keeps the memory alive.
        self._binding = session.io_binding()
        for name in spec.all_outputs:
            self._binding.bind_output(name)
        for name, buffer in state.items():
            address = ("cpu", 0, buffer.dtype, buffer.shape, buffer.ctypes.data)
            self._binding.bind_input(name, *address)
            if not spec.gives_new_state:
                self._binding.bind_output(updated(name), *address)

    def with_state(self, state: Mapping[str, Buffer]) -> "OnnxCpuEngine":
        return OnnxCpuEngine(self._session, self._spec, state)

    def run(
        self, inputs: Mapping[str, Buffer], replay: bool = False, release_memory: bool = False
    ) -> dict[str, Buffer]:
        names = self._spec.all_outputs
        feed = {name: np.ascontiguousarray(inputs[name]) for name in self._spec.inputs}
        if not self._state:
            outputs = self._session.run(names, feed, RELEASE_MEMORY if release_memory else None)
            return dict(zip(names, outputs, strict=True))
        for name, array in feed.items():
            self._binding.bind_cpu_input(name, array)
        for name in names:
            self._binding.bind_output(name)  # Otherwise the last run's memory and shape would be reused.
        self._session.run_with_iobinding(self._binding)
        values = self._binding.get_outputs_as_ortvaluevector()
        return {name: values[index].numpy() for index, name in enumerate(names)}


class OnnxCpu:
    """Implements `Device` with ONNX Runtime's CPU provider."""

    is_gpu = False
    gpu_bytes = 0

    def __init__(self, threads: int = 0) -> None:
        self.name = f"{cpu_name()}, ONNX Runtime {onnxruntime.__version__}"
        self._threads = threads

    def open(self, path: Path, spec: GraphSpec) -> OnnxCpuEngine:
        options = session_options(self._threads)
        if spec.cpu_kernels:
            # Under Triton, Python's locale may be ASCII, and then only bytes can name a folder such as 模型.
            library = path.resolve().parent / f"kernels-{instruction_set()}.so"
            options.register_custom_ops_library(bytes(library))
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        return OnnxCpuEngine(session, spec, {})

    def limit(self, weight_bytes: int, working_bytes: int) -> None:
        """Does nothing, as there is no GPU memory to bound."""

    def zeros(self, shape: tuple[int, ...], precision: str) -> np.ndarray:
        """Maps pages that cost memory only once written. NumPy would ask for huge pages, and fill them."""
        pages = mmap.mmap(-1, np.dtype(precision).itemsize * math.prod(shape), flags=mmap.MAP_PRIVATE)
        with suppress(OSError):  # A kernel without huge pages refuses the advice.
            pages.madvise(mmap.MADV_NOHUGEPAGE)
        return np.frombuffer(pages, precision).reshape(shape)

    def concatenate(self, buffers: list[np.ndarray], axis: int) -> np.ndarray:
        return np.concatenate(buffers, axis)

    def to_host(self, buffer: np.ndarray) -> np.ndarray:
        return buffer

    offload = to_host
