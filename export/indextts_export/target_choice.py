"""Turns the options of `export`, and what this machine has, into the targets to try."""

import torch

from indextts_runtime.engines.selection import installed_engines
from indextts_runtime.engines.torch_memory import why_no_gpu
from indextts_runtime.settings import MEBIBYTE

from .errors import ExportError
from .graphs.target import Target

LEAST_CAPABILITY = (7, 5)
LEAST_MEMORY_MB = 7400  # A card of 8 GB reports more than this.


def candidate_targets(engine: str, precision: str, device: str, preset: str = "exact") -> list[Target]:
    """Returns the targets to try, in order. Only with engine `auto` can there be more than one."""
    if engine != "auto":
        return [choose_target(engine, precision, device, preset)]
    devices = [device]
    if device == "auto":
        devices = ["cuda", "cpu"] if _has_gpu("torch") else ["cpu"]
    targets, refusals = [], []
    for place in devices:
        for each in installed_engines(place):
            try:
                targets.append(choose_target(each, precision, place, preset))
            except ExportError as refusal:
                refusals.append(refusal)
    if not targets:
        raise refusals[0]
    return targets


def choose_target(engine: str, precision: str, device: str, preset: str = "exact") -> Target:
    """Returns the target that these options ask for, or refuses a combination that cannot run.

    Device `auto` takes a GPU if the target can run only there, or if this machine can use one for it.
    Precision `auto` is float16 on a GPU, whose tensor cores need it, and float32 on a CPU.
    """
    needs_gpu = engine == "tensorrt" or (engine, precision) == ("onnxruntime", "bfloat16")
    if device == "auto":
        takes_gpu = needs_gpu or (_has_gpu(engine) and (preset != "int8" or engine == "torch"))
        device = "cuda" if takes_gpu else "cpu"
    if precision == "auto":
        precision = "float16" if device == "cuda" else "float32"
    if needs_gpu and device == "cpu":
        raise ExportError(f"--engine {engine} with --precision {precision} cannot run on a CPU")
    target = Target(engine, precision, device, preset)
    if preset == "int8" and not (target.is_int8 or target.has_int8_weights):
        raise ExportError(
            "--preset int8 is for --engine onnxruntime in float32 on a CPU, or --engine torch in half "
            "precision. Elsewhere, --preset fast takes fewer steps"
        )
    return target


def why_not_the_gpu() -> str:
    """Says why device `auto` passes over this machine's GPU, or returns "" if it takes it."""
    if cause := why_no_gpu():
        return cause
    card = torch.cuda.get_device_properties(0)
    if (card.major, card.minor) < LEAST_CAPABILITY:
        return f"{card.name} is too old for CUDA 13"
    if card.total_memory < LEAST_MEMORY_MB * MEBIBYTE:
        return f"IndexTTS needs a card of 8 GB, and {card.name} has {card.total_memory // MEBIBYTE:,} MiB"
    return ""


def _has_gpu(engine: str) -> bool:
    return not why_not_the_gpu() and engine in installed_engines("cuda")
