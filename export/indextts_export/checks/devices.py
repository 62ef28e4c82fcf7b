"""Chooses the device on which export runs the graphs that it has written.

Each engine is imported only when it is chosen, because an export needs no other engine's packages.
"""

import torch

from indextts_runtime.engines.interface import Device

from ..graphs.target import Target


def checking_device(target: Target) -> Device | None:
    """Returns a device that can run this target's graphs, or None if only the server's GPU can."""
    if target.engine == "torch" and target.device == "cuda" and torch.cuda.is_available():
        from indextts_runtime.engines.torch_program import TorchDevice

        return TorchDevice("cuda")
    if target.engine != "torch" and target.precision == "bfloat16":
        return None
    return cpu_device(target)


def cpu_device(target: Target) -> Device:
    """Returns the target's CPU device. TensorRT's graphs are standard ONNX, so ONNX Runtime runs them."""
    if target.engine == "torch":
        from indextts_runtime.engines.torch_program import TorchDevice

        return TorchDevice("cpu")
    from indextts_runtime.engines.onnx_cpu import OnnxCpu

    return OnnxCpu()
