"""Buffers as torch tensors. Every GPU engine keeps its memory and its stream here."""

import numpy as np
import torch

from ..errors import SetupError
from .host_cpu import cpu_name, prepare_to_flush_subnormals
from .interface import Buffer

ALIGNMENT = 256  # TensorRT requires every address to be a multiple of this many bytes.


class TorchMemory:
    def __init__(self, place: str, library: str) -> None:
        self.place = torch.device(place)
        self.memory, hardware = 0, cpu_name()
        self._stream: torch.cuda.Stream | None = None
        if self.place.type == "cuda":
            self.place = torch.device("cuda", self.place.index or 0)
            _require_gpu(self.place.index)
            torch.cuda.set_device(self.place)
            # TensorRT adds synchronisations of its own on the default stream.
            self._stream = torch.cuda.Stream()
            self.enter()
            card = torch.cuda.get_device_properties(self.place)
            self.memory, hardware = card.total_memory, f"{card.name} (sm_{card.major}{card.minor})"
        self.name = f"{hardware}, {library}"

    def enter(self) -> None:
        """Moves the calling thread to this card and stream. Everything that starts GPU work calls it first.

        torch keeps both for each thread, and a new thread has card 0 and the default stream. The move lasts,
        so whatever the caller then does to buffers is in order with the engines' work.
        """
        if self._stream is not None:
            torch.cuda.set_device(self.place)
            torch.cuda.set_stream(self._stream)

    def limit(self, weights: int, others: int) -> None:
        """The weights are not counted, as they are in the engine's own memory and not in torch's."""
        if self.memory:
            torch.cuda.set_per_process_memory_fraction(min(1.0, others / self.memory), self.place)

    def upload(self, value: Buffer | np.ndarray) -> torch.Tensor:
        """A dense and aligned tensor on this device. It is a copy only where that is needed."""
        self.enter()
        tensor = self._moved(value).contiguous()
        return tensor if is_aligned(tensor) else tensor.clone()

    def zeros(self, shape: tuple[int, ...], precision: str) -> torch.Tensor:
        self.enter()
        return torch.zeros(shape, dtype=getattr(torch, precision), device=self.place)

    def concatenate(self, buffers: list[Buffer], axis: int) -> torch.Tensor:
        self.enter()
        return torch.cat([self._moved(buffer) for buffer in buffers], axis)

    def to_host(self, buffer: torch.Tensor) -> np.ndarray:
        self.enter()
        return buffer.cpu().numpy()

    def _moved(self, value: Buffer | np.ndarray) -> torch.Tensor:
        # CUDA has read pageable memory by the time the call returns, so the array may then change or go.
        return as_tensor(value).to(self.place, non_blocking=True)


def is_aligned(tensor: torch.Tensor) -> bool:
    """Every allocation on a GPU is aligned, so only a view's offset can spoil that."""
    return tensor.storage_offset() * tensor.element_size() % ALIGNMENT == 0


def flush_subnormals() -> None:
    prepare_to_flush_subnormals()
    torch.set_flush_denormal(True)


def as_tensor(value: Buffer | np.ndarray) -> torch.Tensor:
    return (
        torch.from_numpy(np.require(value, requirements=["C", "W"]))
        if isinstance(value, np.ndarray)
        else value
    )


def _require_gpu(index: int) -> None:
    if not torch.version.cuda:
        cause = f"torch {torch.__version__} is built without CUDA"
    elif not torch.cuda.is_available():
        cause = f"CUDA {torch.version.cuda} finds no GPU or no recent enough driver; try nvidia-smi"
    elif index >= torch.cuda.device_count():
        cause = f"there is no GPU {index}, only {torch.cuda.device_count()} in all"
    else:
        return
    raise SetupError(f"a GPU was asked for and cannot be used: {cause}. For the CPU, ask for --device cpu.")
