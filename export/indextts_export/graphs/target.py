"""Defines the target of an export: the engine, precision, device and preset that it is for."""

from dataclasses import dataclass

from .. import cpu_kernels
from .graph import Graph


@dataclass(frozen=True)
class Target:
    """Names the engine, precision, device and preset of an export, and says what follows from them."""

    engine: str = "onnxruntime"
    precision: str = "float32"
    device: str = "cpu"  # `cpu` or `cuda`.
    preset: str = "exact"  # `exact`, `int8`, `fast` or `fastest`.

    @property
    def title(self) -> str:
        return f"{self.engine} in {self.precision} on the {'GPU' if self.device == 'cuda' else 'CPU'}"

    @property
    def is_onnx_cpu(self) -> bool:
        return (self.engine, self.precision, self.device) == ("onnxruntime", "float32", "cpu")

    @property
    def is_int8(self) -> bool:
        return self.preset != "exact" and self.is_onnx_cpu

    @property
    def has_int8_weights(self) -> bool:
        """Says whether the talker's weights are 8-bit, beside activations in half precision."""
        return self.preset != "exact" and self.engine == "torch" and self.precision != "float32"

    @property
    def number_format(self) -> str:
        """Returns the least precise format in which any layer computes."""
        return "int8" if self.is_int8 else self.precision

    @property
    def solver(self) -> tuple[int, int]:
        """Returns the flow solver's default steps, and how many steps share one computation of guidance.

        `fastest` starts from those of `fast`, and takes whichever shortcuts the weights allow.
        """
        return (11, 4) if self.preset in ("fast", "fastest") else (25, 1)

    def uses_cpu_kernels(self, graph: Graph) -> bool:
        return self.is_onnx_cpu and graph.cpu_kernels and bool(cpu_kernels.libraries())

    def replays(self, graph: Graph) -> bool:
        """Says whether the runtime should capture this graph's runs as CUDA graphs, and replay them."""
        if self.engine == "torch":
            return graph.replay != "never"
        # TensorRT launches kernels cheaply, so only short steps are worth capturing there.
        return self.engine == "tensorrt" and graph.replay == "always"
