"""Chooses the device and the engine that `make export` uses where the user has named none."""

from __future__ import annotations

import os
import subprocess
from typing import NamedTuple

# The gpu extra is built for CUDA 13, which needs this driver and leaves out cards before Turing.
LEAST_DRIVER = 580
LEAST_CAPABILITY = 7.5
LEAST_MEMORY_MB = 7800  # The memory plan for IndexTTS in float16 needs a card of 8 GB.


class Card(NamedTuple):
    """The GPU that the server would use, and why it cannot, if it cannot."""

    name: str
    shortcoming: str


def find_card() -> Card | None:
    first_visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0].strip()
    if first_visible in ("", "-1"):
        return None
    query = ["--query-gpu=name,driver_version,compute_cap,memory.total", "--format=csv,noheader,nounits"]
    try:
        result = subprocess.run(
            ["nvidia-smi", f"--id={first_visible}", *query], capture_output=True, text=True, timeout=30
        )
        name, driver, capability, memory = result.stdout.strip().rsplit(", ", 3)
        return Card(name, _shortcoming(int(driver.split(".")[0]), float(capability), memory))
    except FileNotFoundError:
        return None
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return Card("the NVIDIA card", "nvidia-smi does not describe it")


def _shortcoming(driver: int, capability: float, memory_mb: str) -> str:
    if capability < LEAST_CAPABILITY:
        return f"CUDA 13 needs compute capability {LEAST_CAPABILITY}, and it has {capability}"
    if driver < LEAST_DRIVER:
        return f"CUDA 13 needs driver {LEAST_DRIVER}, and this is {driver}"
    # A card that shares the host's memory reports none of its own.
    if memory_mb.isdigit() and int(memory_mb) < LEAST_MEMORY_MB:
        return f"IndexTTS needs {LEAST_MEMORY_MB:,} MiB, and it has {int(memory_mb):,}"
    return ""


def export_options(
    card: Card | None, device: str, engine: str, precision: str, preset: str, extra: str
) -> tuple[list[str], str]:
    """Returns the options of `export`, and a sentence that tells the user of any choice made for them."""
    device, engine, precision = ("" if value == "auto" else value for value in (device, engine, precision))
    obstacle = card.shortcoming if card else ""
    if preset == "int8" and (engine == "onnxruntime" or precision == "float32"):
        obstacle = "PRESET=int8 needs torch in half precision there"
    elif extra == "server":
        obstacle = "EXTRA=server installs no engine for it"

    explanation = ""
    if device == "cuda" or (card and not device and not obstacle):
        # With `auto`, export ends on the CPU if every engine fails on the card.
        device = device or ("cuda" if engine else "auto")
        choice = engine or "torch"
        explanation = (
            f"Using {card.name if card else 'the GPU'} with {choice} in {precision or 'float16'}"
            f"{'' if engine else ', or with the next engine if that one fails'}. "
            "DEVICE=cpu, ENGINE and PRECISION choose otherwise."
        )
    elif card and not device and engine != "tensorrt":
        device = "cpu"
        explanation = f"Using the CPU and not {card.name}: {obstacle}. DEVICE=cuda overrules this."
    options = {"engine": engine, "precision": precision, "device": device}
    return [f"--{name}={value}" for name, value in options.items() if value], explanation
