"""Keeps buffers as torch tensors. Every GPU engine has its memory and its CUDA stream here."""

import numpy as np
import torch

from ..errors import SetupError
from .host_cpu import cpu_name, prepare_to_flush_subnormals
from .interface import Buffer

ALIGNMENT = 256  # TensorRT requires every address to be a multiple of this many bytes.


class TorchMemory:
    """Implements all of `Device` but `open`, on the torch device called `device_name`."""

    def __init__(self, device_name: str, library: str) -> None:
        self.torch_device = torch.device(device_name)
        self.is_gpu = self.torch_device.type == "cuda"
        self.gpu_bytes = 0
        hardware = cpu_name()
        self._stream: torch.cuda.Stream | None = None
        if self.is_gpu:
            self.torch_device = torch.device("cuda", self.torch_device.index or 0)
            if cause := why_no_gpu(self.torch_device.index):
                raise SetupError(
                    f"a GPU was asked for and cannot be used: {cause}. For the CPU, ask for --device cpu."
                )
            torch.cuda.set_device(self.torch_device)
            # TensorRT adds synchronisations of its own on the default stream.
            self._stream = torch.cuda.Stream()
            self.make_current()
            gpu = torch.cuda.get_device_properties(self.torch_device)
            self.gpu_bytes = gpu.total_memory
            hardware = f"{gpu.name} (sm_{gpu.major}{gpu.minor})"
        self.name = f"{hardware}, {library}"

    def make_current(self) -> None:
        """Makes this GPU and stream current on the calling thread. All that starts GPU work calls it first.

        torch keeps both for each thread, and a new thread has GPU 0 and the default stream. The change lasts,
        so whatever the caller then does to buffers is in order with the engines' work.
        """
        if self._stream is not None:
            torch.cuda.set_device(self.torch_device)
            torch.cuda.set_stream(self._stream)

    def free_memory(self) -> int:
        """Returns the GPU's bytes that no process holds."""
        # A GPU that shares the host's memory counts the page cache as taken, though it can have those pages.
        if torch.cuda.get_device_properties(self.torch_device).is_integrated:
            return self.gpu_bytes
        return torch.cuda.mem_get_info(self.torch_device)[0]

    def limit(self, weight_bytes: int, working_bytes: int) -> None:
        """Bounds torch's allocator to `working_bytes`. The weights are in the engine's own memory."""
        if self.is_gpu:
            fraction = min(1.0, working_bytes / self.gpu_bytes)
            torch.cuda.set_per_process_memory_fraction(fraction, self.torch_device)

    def upload(self, value: Buffer | np.ndarray) -> torch.Tensor:
        """Returns a contiguous, aligned tensor on this device, and copies only if that is needed."""
        self.make_current()
        tensor = self._to_device(value).contiguous()
        return tensor if is_aligned(tensor) else tensor.clone()

    def zeros(self, shape: tuple[int, ...], precision: str) -> torch.Tensor:
        self.make_current()
        return torch.zeros(shape, dtype=getattr(torch, precision), device=self.torch_device)

    def concatenate(self, buffers: list[Buffer], axis: int) -> torch.Tensor:
        self.make_current()
        return torch.cat([self._to_device(buffer) for buffer in buffers], axis)

    def to_host(self, buffer: torch.Tensor) -> np.ndarray:
        self.make_current()
        return buffer.cpu().numpy()

    def offload(self, buffer: torch.Tensor) -> torch.Tensor:
        self.make_current()
        return buffer.cpu()

    def _to_device(self, value: Buffer | np.ndarray) -> torch.Tensor:
        # CUDA has read pageable memory by the time the call returns, so the array may then change or go.
        return as_tensor(value).to(self.torch_device, non_blocking=True)


def is_aligned(tensor: torch.Tensor) -> bool:
    """Checks only a view's offset, because every allocation on a GPU is aligned."""
    return tensor.storage_offset() * tensor.element_size() % ALIGNMENT == 0


def flush_subnormals() -> None:
    prepare_to_flush_subnormals()
    torch.set_flush_denormal(True)


def as_tensor(value: Buffer | np.ndarray) -> torch.Tensor:
    if isinstance(value, np.ndarray):
        return torch.from_numpy(np.require(value, requirements=["C_CONTIGUOUS", "WRITEABLE"]))
    return value


def why_no_gpu(index: int = 0) -> str:
    """Says why torch cannot use this GPU, or returns "" if it can."""
    if not torch.version.cuda:
        return f"torch {torch.__version__} is built without CUDA"
    if not torch.cuda.is_available():
        return f"CUDA {torch.version.cuda} finds no GPU or no recent enough driver; try nvidia-smi"
    if index >= torch.cuda.device_count():
        return f"there is no GPU {index}, only {torch.cuda.device_count()} in all"
    return ""
