"""ONNX Runtime on the CPU. Its buffers are NumPy arrays."""

import math
import mmap
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnxruntime

from .engine import Buffer, updated
from .manifest import Manifest


class OnnxEngine:
    def __init__(self, session: onnxruntime.InferenceSession, state: Mapping[str, np.ndarray]) -> None:
        self._session = session
        self._state = state  # The binding holds only addresses, so this keeps the memory alive.
        self._inputs = [tensor.name for tensor in session.get_inputs() if tensor.name not in state]
        in_place = {updated(name) for name in state}
        self._outputs = [tensor.name for tensor in session.get_outputs() if tensor.name not in in_place]
        self._binding = session.io_binding() if state else None
        if self._binding:
            for name in self._outputs:
                self._binding.bind_output(name)
            for name, buffer in state.items():
                place = ("cpu", 0, buffer.dtype, buffer.shape, buffer.ctypes.data)
                self._binding.bind_input(name, *place)
                self._binding.bind_output(updated(name), *place)

    @classmethod
    def open(cls, path: Path, threads: int = 0) -> "OnnxEngine":
        options = onnxruntime.SessionOptions()
        # With a count given, ONNX Runtime does not pin threads to cores, where other stages would collide.
        options.intra_op_num_threads = threads or usable_cores()
        # Several stages share the cores, so an idle pool must not spin.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.enable_mem_pattern = False  # It plans for one shape, and no two requests have the same.
        options.log_severity_level = 3
        return cls(onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"]), {})

    def with_state(self, state: Mapping[str, Buffer]) -> "OnnxEngine":
        return OnnxEngine(self._session, state)

    def run(self, inputs: Mapping[str, Buffer]) -> dict[str, Buffer]:
        feed = {name: np.ascontiguousarray(inputs[name]) for name in self._inputs}
        if self._binding is None:
            return dict(zip(self._outputs, self._session.run(self._outputs, feed), strict=True))
        for name, array in feed.items():
            self._binding.bind_cpu_input(name, array)
        for name in self._outputs:
            self._binding.bind_output(name)  # Again, or the last run's memory and shape would be reused.
        self._session.run_with_iobinding(self._binding)
        values = self._binding.get_outputs_as_ortvaluevector()
        return {name: values[index].numpy() for index, name in enumerate(self._outputs)}


class OnnxCpu:
    def __init__(self, root: Path, manifest: Manifest, threads: int = 0) -> None:
        self._root, self._graphs, self._threads = root, manifest.graphs, threads

    def load(self, graph: str) -> OnnxEngine:
        return OnnxEngine.open(self._root / self._graphs[graph], self._threads)

    def has(self, graph: str) -> bool:
        return graph in self._graphs

    def zeros(self, shape: tuple[int, ...]) -> np.ndarray:
        """Costs memory only where it has been written. NumPy would ask for huge pages, and fill them."""
        pages = mmap.mmap(-1, 4 * math.prod(shape), flags=mmap.MAP_PRIVATE)
        with suppress(OSError):  # A kernel without huge pages refuses the advice.
            pages.madvise(mmap.MADV_NOHUGEPAGE)
        return np.frombuffer(pages, np.float32).reshape(shape)

    def concatenate(self, buffers: list[np.ndarray], axis: int) -> np.ndarray:
        return np.concatenate(buffers, axis)

    def to_host(self, buffer: np.ndarray) -> np.ndarray:
        return buffer


def usable_cores() -> int:
    """Physical cores that this process may run on. A second thread on a core only slows matrix products."""
    cores = set()
    for cpu in os.sched_getaffinity(0):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.add(siblings.read_text(encoding="ascii") if siblings.exists() else str(cpu))
    return len(cores)
