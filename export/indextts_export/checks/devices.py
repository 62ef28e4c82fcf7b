"""Chooses the device on which export runs the graphs that it has written.

Each engine is imported only when it is chosen, because an export needs no other engine's packages.
"""

import torch

from indextts_runtime.engines.host_cpu import usable_cores
from indextts_runtime.engines.interface import Device

from ..graphs.target import Target


def checking_device(target: Target) -> Device | None:
    """Returns a device that can run this target's graphs, or None if only the server's GPU can."""
    if target.engine == "torch" and target.device == "cuda" and torch.cuda.is_available():
        from indextts_runtime.engines.torch_program import TorchDevice

        return TorchDevice("cuda", threads=_threads())
    if target.engine != "torch" and target.precision == "bfloat16":
        return None
    return cpu_device(target)


def cpu_device(target: Target) -> Device:
    """Returns the target's CPU device. TensorRT's graphs are standard ONNX, so ONNX Runtime runs them."""
    if target.engine == "torch":
        from indextts_runtime.engines.torch_program import TorchDevice

        return TorchDevice("cpu", threads=_threads())
    from indextts_runtime.engines.onnx_cpu import OnnxCpu

    return OnnxCpu(threads=_threads())


def _threads() -> int:
    """Returns how many threads a device may use, which OMP_NUM_THREADS and the tracers can lower."""
    return min(torch.get_num_threads(), usable_cores())
