"""Refuses to load a model that could not answer, which matters under a Triton that `serve` did not start.

Triton does not know which models a BLS model calls, or which hold state that two instances cannot share.

A model could load the others with `load_model`. But when a call of that kind fails, Triton 2.51 frees the
error before the model has read it, and can abort. So no call is made here that is expected to fail.
"""

import os
from pathlib import Path
from typing import Any

import triton_python_backend_utils as backend

from ..errors import SetupError
from ..manifest.exported_parts import check_format
from .command_line import triton_options

ONLY_IF_EXPORTED = ("emotion_text", "aligner")
# They are listed in an order in which they can be loaded.
STAGES = ("text_frontend", "voice_encoder", "gpt_decoder", "talker", "s2mel", "bigvgan", *ONLY_IF_EXPORTED)
CALLEES = {"tts": STAGES, "tts_stream": STAGES, "talker": ("gpt_decoder",)}
SINGLE_INSTANCE = {"talker": "it holds each request between calls", "gpt_decoder": "it holds the KV cache"}


def has_other_instances(config: dict[str, Any], instance: str) -> bool:
    """Tells whether the model has several instances. One that is added later knows it only by its name."""
    groups = config.get("instance_group")
    if not groups:
        return False
    count = sum(group["count"] * max(1, len(group["gpus"])) for group in groups)
    return count > 1 or instance not in (groups[0]["name"], f"{groups[0]['name']}_0")


def check_load(model: str, instance: str, config: dict[str, Any], root: Path) -> None:
    check_format(root)
    if model in SINGLE_INSTANCE and has_other_instances(config, instance):
        raise SetupError(
            f"'{model}' must have one instance in its instance_group, because {SINGLE_INSTANCE[model]}. "
            "That one batches all requests; for more, run another server"
        )
    if model not in CALLEES:
        return
    if config.get("model_warmup") and _is_starting():
        raise SetupError(
            f"'{model}' cannot have a model_warmup while Triton starts, because it calls other models, which "
            "Triton allows only once it is ready. Remove it, or load the model later, in explicit mode"
        )
    # In the other modes, Triton loads every model of the repository.
    if triton_options().model_control_mode == "explicit":
        callees = [name for name in CALLEES[model] if name not in ONLY_IF_EXPORTED or (root / name).is_dir()]
        _check_callees(model, callees)


def _check_callees(model: str, callees: list[str]) -> None:
    if _is_starting():
        named = triton_options().load_model
        missing = [name for name in callees if name not in named and "*" not in named]
        remedy = f"Add {' '.join(f'--load-model={name}' for name in missing)}"
    else:
        missing = [name for name in callees if not backend.is_model_ready(name)]
        remedy = f"Load these first: {', '.join(missing)}"
    if missing:
        raise SetupError(f"'{model}' calls models that are not loaded. {remedy}")


def _is_starting() -> bool:
    """Tells whether Triton is still starting. It opens its ports when its first models have loaded."""
    import psutil  # It is imported here, because `make gpu-check` runs the models where it is not installed.

    return all(each.status != psutil.CONN_LISTEN for each in psutil.Process(os.getppid()).net_connections())
