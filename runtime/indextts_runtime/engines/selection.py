"""Chooses the engine that runs a part's graphs. Each engine's libraries are imported only if it is chosen."""

import os
import re
from importlib.util import find_spec

from ..errors import SetupError
from ..manifest.manifests import PartManifest
from ..settings import Settings
from .interface import Device

# Each device's engines, in the order in which `export --engine auto` tries them. On a GPU `torch` is first,
# because where one of its kernels fails only that kernel is lost.
ENGINES = {"cuda": ("torch", "tensorrt", "onnxruntime"), "cpu": ("onnxruntime", "torch")}
MODULES = {"torch": ["torch"], "tensorrt": ["tensorrt", "tensorrt_bindings"], "onnxruntime": ["onnxruntime"]}


def installed_engines(device: str) -> list[str]:
    """Lists the engines that this environment has for `cpu` or `cuda`."""
    engines = [engine for engine in ENGINES[device] if any(map(find_spec, MODULES[engine]))]
    if device == "cuda" and "onnxruntime" in engines:
        import onnxruntime

        if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
            engines.remove("onnxruntime")
    return engines


def what_to_try(engine: str, precision: str, device: str) -> str:
    """Returns advice for someone whose engine has failed."""
    others = " or ".join(other for other in ENGINES[device] if other != engine)
    wider = "" if precision == "float32" else ", or with --precision float32"
    return (
        f"Export again with --engine {others} (ENGINE for make and compose){wider}. "
        "With no engine named, export goes on to the next by itself."
    )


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
