"""What an export is for."""

from dataclasses import dataclass

import torch

from .errors import ExportError


@dataclass(frozen=True)
class Target:
    engine: str = "onnxruntime"
    precision: str = "float32"
    device: str = "cpu"  # `cpu` or `cuda`.

    @classmethod
    def choose(cls, engine: str, precision: str, device: str) -> "Target":
        """`auto` takes a GPU if the target can run only there, or if this machine can use one for it."""
        needs_gpu = engine == "tensorrt" or (engine, precision) == ("onnxruntime", "bfloat16")
        if device == "auto":
            device = "cuda" if needs_gpu or _has_gpu(engine) else "cpu"
        if needs_gpu and device == "cpu":
            raise ExportError(f"--engine {engine} with --precision {precision} cannot run on a CPU")
        return cls(engine, precision, device)

    def replays(self, graph: str) -> bool:
        """TensorRT launches kernels cheaply, so only the decoder's short steps are worth recording."""
        decoder = ("code_embedder", "gpt", "sampler")
        return graph in {"tensorrt": decoder, "torch": (*decoder, "flow_step", "bigvgan")}.get(
            self.engine, ()
        )


def _has_gpu(engine: str) -> bool:
    if engine == "onnxruntime":
        import onnxruntime

        if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
            return False
    return torch.cuda.is_available()
