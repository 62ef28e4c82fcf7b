"""Opens the device that a repository and the settings ask for. Each engine is imported only if used."""

import re

from ..errors import SetupError
from ..manifest.manifests import PartManifest
from ..settings import Settings
from .interface import Device


def open_device(manifest: PartManifest, settings: Settings) -> Device:
    place = settings.device or manifest.device
    if not re.fullmatch(r"cpu|cuda(:\d+)?", place):
        raise SetupError(f"--device must be cpu, cuda or cuda:N, not {place!r}")
    match manifest.engine, place:
        case "torch", _:
            from .torch_program import TorchDevice

            return TorchDevice(place, settings.threads)
        case "tensorrt", "cpu":
            raise SetupError("TensorRT needs a GPU. For a CPU, export again with --engine onnxruntime.")
        case "tensorrt", _:
            from .tensorrt_engine import TensorRtDevice

            return TensorRtDevice(place)
        case "onnxruntime", "cpu":
            if manifest.precision == "bfloat16":
                raise SetupError("ONNX Runtime cannot run bfloat16 on a CPU. Export again in float32.")
            from .onnx_cpu import OnnxCpu

            return OnnxCpu(settings.threads)
        case "onnxruntime", _:
            from .onnx_cuda import OnnxCuda

            device = OnnxCuda(place)
            if manifest.device == "cpu":
                raise SetupError(
                    "this repository's graphs are made for a CPU. Export again with --device cuda."
                )
            return device
    raise SetupError(f"this release has no engine {manifest.engine!r}")
