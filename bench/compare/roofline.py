"""Measures what the hardware can do at best, and from that the least time that each stage could take."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

from indextts_export.checkpoint import locate
from indextts_export.checkpoint.reader import Checkpoint
from indextts_export.graphs.target import Target
from indextts_export.networks.bigvgan import BigVgan
from indextts_runtime.acoustic.timing import frame_count
from indextts_runtime.audio.features import BANDS
from indextts_runtime.manifest.manifests import Manifest

from ..standard import CODES, VOICE_SECONDS
from .flow_work import FlowCounter, count_flops

TRIES = 10


@dataclass(frozen=True)
class Roofline:
    """The best rates of arithmetic and of memory reads that were measured on a device."""

    flops: float  # Operations per second, in matrix products.
    bandwidth: float  # Bytes read per second.

    @classmethod
    def measure(cls, target: Target) -> "Roofline":
        ones = partial(torch.ones, dtype=getattr(torch, target.precision), device=target.device)
        side = 2048 if target.device == "cpu" else 8192
        square, large, vector = ones(side, side), ones(1 << 16, 4096), ones(4096)

        def seconds(a: torch.Tensor, b: torch.Tensor) -> float:
            """Returns the best time of a product. On a CPU, NumPy may be faster than torch."""
            ways: list[Callable[[], object]] = [lambda: (a @ b).flatten()[0].item()]
            if (target.device, target.precision) == ("cpu", "float32"):
                ways.append(lambda: a.numpy() @ b.numpy())
            return min(_seconds(way) for way in ways for _ in range(TRIES))

        return cls(2 * side**3 / seconds(square, square), large.nbytes / seconds(large, vector))

    def least_seconds(self, checkpoint: Path, manifest: Manifest) -> dict[str, float]:
        """Bounds each stage's time for the standard request.

        The talker must read its weights for each code, and the others must do their arithmetic.
        """
        source = Checkpoint(locate.from_directory(checkpoint))
        with torch.device("meta"):
            mel = torch.empty(1, frame_count(CODES * manifest.s2mel.frames_per_code), BANDS)
            vocoder = count_flops(BigVgan(source.bigvgan_size), mel)
        return {
            "talker": CODES * manifest.graphs["gpt"].weight_bytes / self.bandwidth,
            "s2mel": FlowCounter(source.flow_size, manifest.s2mel).whole(VOICE_SECONDS) / self.flops,
            "vocoder": vocoder / self.flops,
        }


def _seconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began
