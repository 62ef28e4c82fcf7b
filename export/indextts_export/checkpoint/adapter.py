"""Reads LoRA and DoRA adapters, in PEFT's layout and in those of the community's trainers."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..errors import ExportError
from .config_file import ConfigFile
from .tensor_file import TensorFile

PEFT_CONFIG = "adapter_config.json"
PARTS = {
    "down": "lora_A|lora_embedding_A|lora_down",
    "up": "lora_B|lora_embedding_B|lora_up",
    "magnitude": "lora_magnitude_vector|lora_magnitude",
}
# A whole model's state also has the adapter's name, such as `default`, after the part's.
ADAPTER_TENSOR = re.compile(
    r"(?P<layer>.+)\.(?:{})(?:\.(?!weight$|bias$)[^.]+)?(?:\.weight|\.(?P<is_bias>bias))?".format(
        "|".join(f"(?P<{part}>{names})" for part, names in PARTS.items())
    )
)
# Trainers that write no adapter_config.json keep these in the file of weights.
ALPHA_SETTINGS = ("adapter_spec.lora.alpha", "lora_alpha", "alpha")
# Each of these makes PEFT compute something other than a sum of weights, or changes the base model itself.
UNSUPPORTED = (
    *("alora_invocation_tokens", "arrow_config", "kasa_config", "layer_replication", "target_parameters"),
    *("use_bdlora", "use_qalora"),
)
# The other ways to start an adapter subtract it from the base, which is then another than ours.
PLAIN_STARTS = (True, False, "gaussian", "eva", "orthogonal")


@dataclass(frozen=True)
class LowRankUpdate:
    """Holds what an adapter learnt for one layer. With a `magnitude` for each output, it is DoRA."""

    name: str  # Errors call it by this name, which is that of `down` in its file.
    down: Tensor
    up: Tensor
    scale: float
    magnitude: Tensor | None
    bias: Tensor | None

    @property
    def is_for_a_table(self) -> bool:
        return "lora_embedding_A" in self.name

    def fits(self, weight: Tensor) -> bool:
        outputs = weight.shape[0]
        return (
            self.up.flatten(1).shape == (outputs, len(self.down))
            and self.down[0].numel() == weight[0].numel()
            and all(each is None or each.numel() == outputs for each in (self.magnitude, self.bias))
        )

    def merged(self, weight: Tensor, strength: float) -> Tensor:
        """Returns the new weight, whose first axis is the outputs. Strength 0 changes nothing."""
        rows = weight.flatten(1)
        change = self.up.flatten(1) @ self.down.flatten(1) * self.scale
        merged = rows + strength * change
        if self.magnitude is not None:
            gain = self.magnitude.flatten() / torch.linalg.vector_norm(rows + change, dim=1)
            merged *= torch.lerp(torch.ones_like(gain), gain, strength)[:, None]
        return merged.reshape(weight.shape)


def take_updates(file: TensorFile, config: Path | None, alpha: float | None) -> dict[str, LowRankUpdate]:
    """Removes the low-rank tensors from `file`, and returns them by layer. `alpha` is `--adapter-alpha`."""
    settings = _peft_settings(config) if config else None
    layers: dict[str, dict[str, str]] = {}
    for name in file:
        if (found := ADAPTER_TENSOR.fullmatch(name)) and not name.startswith("optimizer"):
            part = "bias" if found["is_bias"] else next(part for part in PARTS if found[part])
            if (other := layers.setdefault(found["layer"], {}).setdefault(part, name)) != name:
                raise ExportError(f"{file.path}: tensors '{other}' and '{name}' belong to two adapters")

    updates = {}
    for layer, names in layers.items():
        parts = {part: file.tensors.pop(name).float() for part, name in names.items()}
        if any(part not in parts or parts[part].ndim < 2 for part in ("down", "up")):
            name = next(iter(names.values()))
            raise ExportError(f"{file.path}: tensor '{name}' needs a matrix lora_A and a matrix lora_B")
        name, rank = names["down"], len(parts["down"])
        if settings and settings.get("use_dora", False) and "magnitude" not in parts:
            raise ExportError(f"{file.path}: tensor '{name}' has no magnitude, though {config} says DoRA")
        scale = _peft_scale(settings, layer, rank) if settings else _alpha(file, layer, name, alpha) / rank
        updates[layer] = LowRankUpdate(
            name, parts["down"], parts["up"], scale, parts.get("magnitude"), parts.get("bias")
        )
    return updates


def base_model_of(weights: Path, config: Path | None) -> str:
    """Returns the name on the hub of the model that an adapter says it was trained on, if it says."""
    if config:
        return str(ConfigFile(config).get("base_model_name_or_path", ""))
    return str(TensorFile(weights).settings.get("base_model", ""))


def _peft_settings(path: Path) -> ConfigFile:
    settings = ConfigFile(path)
    settings.require({"peft_type": "LORA"})
    for key in UNSUPPORTED:
        if settings.get(key, None):
            raise ExportError(f"{path}: an adapter with '{key}' cannot be merged into the weights")
    if (start := settings.get("init_lora_weights", True)) not in PLAIN_STARTS:
        raise ExportError(
            f"{path}: 'init_lora_weights' is {start!r}, which also changed the base. Have PEFT convert it "
            "to a plain LoRA, or merge it and give the result as --gpt"
        )
    return settings


def _peft_scale(settings: ConfigFile, layer: str, rank: int) -> float:
    patterns = settings.get("alpha_pattern", None) or {}
    own = (alpha for pattern, alpha in patterns.items() if re.fullmatch(rf"(.*\.)?({pattern})", layer))
    alpha = _number(next(own, settings.get("lora_alpha")), settings.path)
    return alpha / (math.sqrt(rank) if settings.get("use_rslora", False) else rank)


def _alpha(file: TensorFile, layer: str, name: str, given: float | None) -> float:
    if f"{layer}.alpha" in file:
        return _number(file.tensors.pop(f"{layer}.alpha"), file.path)
    stated = next((file.settings[key] for key in ALPHA_SETTINGS if key in file.settings), given)
    if stated is None:
        raise ExportError(
            f"{file.path}: tensor '{name}' is an adapter's, and nothing says how to scale it. Give the "
            "training's lora_alpha as --adapter-alpha, or 0 if the weights beside it have it merged already"
        )
    return _number(stated, file.path)


def _number(alpha: Any, path: Path) -> float:
    try:
        return float(alpha)
    except (TypeError, ValueError, RuntimeError):
        raise ExportError(f"{path}: an adapter's alpha must be a number, not {alpha!r}") from None
