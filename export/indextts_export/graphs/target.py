"""What an export is for."""

from dataclasses import dataclass

import torch

from ..errors import ExportError
from .graph import Graph


@dataclass(frozen=True)
class Target:
    engine: str = "onnxruntime"
    precision: str = "float32"
    device: str = "cpu"  # `cpu` or `cuda`.
    preset: str = "exact"  # `exact`, `int8` or `fast`.

    @classmethod
    def choose(cls, engine: str, precision: str, device: str, preset: str = "exact") -> "Target":
        """`auto` takes a GPU if the target can run only there, or if this machine can use one for it."""
        needs_gpu = engine == "tensorrt" or (engine, precision) == ("onnxruntime", "bfloat16")
        if device == "auto":
            device = "cuda" if needs_gpu or (preset != "int8" and _has_gpu(engine)) else "cpu"
        if needs_gpu and device == "cpu":
            raise ExportError(f"--engine {engine} with --precision {precision} cannot run on a CPU")
        target = cls(engine, precision, device, preset)
        if preset == "int8" and not target.is_int8:
            raise ExportError(
                "--preset int8 is for --engine onnxruntime in float32 on a CPU. "
                "On a GPU use --precision float16, with or without --preset fast"
            )
        return target

    @property
    def is_onnx_cpu(self) -> bool:
        return (self.engine, self.precision, self.device) == ("onnxruntime", "float32", "cpu")

    @property
    def is_int8(self) -> bool:
        return self.preset != "exact" and self.is_onnx_cpu

    @property
    def number_format(self) -> str:
        """The narrowest that any layer uses."""
        return "int8" if self.is_int8 else self.precision

    @property
    def solver(self) -> tuple[int, int]:
        """The flow solver's usual number of steps, and how many of them share one measure of guidance."""
        return (11, 4) if self.preset == "fast" else (25, 1)

    def replays(self, graph: Graph) -> bool:
        """TensorRT launches kernels cheaply, so only short steps are worth recording there."""
        return graph.replay in {"tensorrt": ["always"], "torch": ["always", "in torch"]}.get(self.engine, [])


def _has_gpu(engine: str) -> bool:
    if engine == "onnxruntime":
        import onnxruntime

        if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
            return False
    return torch.cuda.is_available()
