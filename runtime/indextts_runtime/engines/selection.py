"""Chooses the engine that runs a part's graphs. Each engine's libraries are imported only if it is chosen."""

import os
import re

from ..errors import SetupError
from ..manifest.manifests import PartManifest
from ..settings import Settings
from .interface import Device


def open_device(manifest: PartManifest, settings: Settings) -> Device:
    """Opens the engine that the part was exported for, on the device that the settings or manifest name."""
    device_name = settings.device or manifest.device
    if not re.fullmatch(r"cpu|cuda(:\d+)?", device_name):
        raise SetupError(f"--device must be cpu, cuda or cuda:N, not {device_name!r}")
    fuses = settings.fusion == "on" or (settings.fusion == "auto" and device_name != "cpu")
    match manifest.engine, device_name:
        case "torch", _:
            if fuses and device_name == "cpu":
                # Only Triton's interpreter runs kernels on a CPU, and it must be chosen before any import.
                os.environ["TRITON_INTERPRET"] = "1"
            from .torch_program import TorchDevice

            return TorchDevice(device_name, settings.threads, fuses)
        case "tensorrt", "cpu":
            raise SetupError("TensorRT needs a GPU. For a CPU, export again with --engine onnxruntime.")
        case "tensorrt", _:
            from .tensorrt_engine import TensorRtDevice

            return TensorRtDevice(device_name, fuses)
        case "onnxruntime", "cpu":
            if manifest.precision == "bfloat16":
                raise SetupError("ONNX Runtime cannot run bfloat16 on a CPU. Export again in float32.")
            from .onnx_cpu import OnnxCpu

            return OnnxCpu(settings.threads)
        case "onnxruntime", _:
            from .onnx_cuda import OnnxCuda

            device = OnnxCuda(device_name)
            if manifest.device == "cpu":
                raise SetupError(
                    "this repository's graphs are made for a CPU. Export again with --device cuda."
                )
            return device
    raise SetupError(f"this release has no engine {manifest.engine!r}")
