"""Lays a fine-tune's files over the talker's and the flow model's tensors, in memory."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from ..errors import ExportError
from .adapter import LowRankUpdate, take_updates
from .files import CheckpointFiles
from .tensor_file import TensorFile, plain_name
from .unapplied import HARMLESS, TRAINED_CHANGE, unapplied

# An adapter names its layers from whichever module its trainer wrapped, which may lie inside ours or around.
INNER_ROOTS = ("", "gpt.", "cfm.", "cfm.estimator.")
OUTER_ROOT = re.compile(r"\A(?:full|gpt|s2mel)\.")
# Speech does not use the first, and the second is GPT-2 again, under the name that the official code adds.
UNUSED_LAYER = re.compile(r"text_head$|inference_model\.transformer\.")
TEXT_TABLE = "text_embedding.weight"
RESIZABLE = {
    TEXT_TABLE,
    "lang_embedding.weight",
    "text_pos_embedding.emb.weight",
    "mel_pos_embedding.emb.weight",
}
LAYERS = "gpt.h."  # GPT-2 stores these matrices as [in, out].


@dataclass(frozen=True)
class Change:
    """Tells what one file did to the base."""

    path: Path
    kind: str
    talker: int  # So many of the talker's tensors got another value,
    flow: int  # and so many of the flow model's.

    def __str__(self) -> str:
        return (
            f"{self.path} ({self.kind}) changed {self.talker} tensors of the talker and {self.flow} of S2Mel"
        )


def lay_over(gpt: TensorFile, s2mel: TensorFile, files: CheckpointFiles) -> list[Change]:
    """Applies any adapter that was saved inside the base, then `--gpt`, and then each `--adapter`."""
    base, alpha = _Base(gpt, s2mel), files.fine_tune.alpha
    changes = []
    for file in (gpt, s2mel):
        if updates := take_updates(file, None, alpha):
            changes.append(base.apply(file.path, {}, updates, 1))
    tokens = len(gpt.tensors.get(TEXT_TABLE, ()))

    if files.tuned_gpt:
        file = TensorFile(files.tuned_gpt)
        updates = take_updates(file, None, alpha)
        base.take_depth_of(file)
        changes.append(base.apply(file.path, base.whole_tensors_in(file), updates, 1))
    for adapter in files.adapters:
        file = TensorFile(adapter.weights)
        updates = take_updates(file, adapter.config, alpha)
        changes.append(base.apply(file.path, base.whole_tensors_in(file), updates, adapter.strength))

    if not files.fine_tune.tokenizer and tokens != len(gpt.tensors.get(TEXT_TABLE, ())):
        raise ExportError(
            f"the fine-tune's '{TEXT_TABLE}' has {gpt.size(TEXT_TABLE)} rows and the base's has {tokens}, so "
            "it was trained with another vocabulary. Give that as --tokenizer"
        )
    return changes


class _Base:
    """Holds the two files that a fine-tune may change."""

    def __init__(self, gpt: TensorFile, s2mel: TensorFile) -> None:
        self._gpt, self._s2mel = gpt, s2mel

    def take_depth_of(self, talker: TensorFile) -> None:
        """Adds or removes layers to match a whole talker. A file with only some tensors keeps the base's."""
        tensors, depth = self._gpt.tensors, talker.count(LAYERS)
        others = [name for name in tensors if not name.startswith(LAYERS) and not HARMLESS.fullmatch(name)]
        if not all(name in talker for name in [*others, f"{LAYERS}0.ln_1.weight"]):
            return
        first = {name: tensors[name] for name in tensors if name.startswith(f"{LAYERS}0.")}
        for layer in range(self._gpt.count(LAYERS), depth):
            added = {name.replace(".0.", f".{layer}.", 1): tensor for name, tensor in first.items()}
            tensors.update({name: torch.zeros_like(each) for name, each in added.items() if name in talker})
        for name in list(tensors):
            if name.startswith(LAYERS) and int(name.split(".")[2]) >= depth:
                del tensors[name]

    def whole_tensors_in(self, file: TensorFile) -> dict[str, Tensor]:
        """Returns the weights that a file replaces, without its trainer's counters and statistics."""

        def is_bookkeeping(name: str, tensor: Tensor) -> bool:
            return name in file.beside_weights or (not tensor.ndim and "." not in name)

        return {
            name: tensor
            for name, tensor in file.tensors.items()
            if not is_bookkeeping(name, tensor) or TRAINED_CHANGE.search(name) or self._find(name)
        }

    def apply(
        self, path: Path, whole: dict[str, Tensor], updates: dict[str, LowRankUpdate], strength: float
    ) -> Change:
        whole = {name: tensor for name, tensor in whole.items() if not _is_harmless(name)}
        updates = {layer: each for layer, each in updates.items() if not UNUSED_LAYER.match(layer)}
        if not whole and not updates:
            raise ExportError(f"{path} has no tensor of the talker or of S2Mel")
        strays = [name for name in whole if not self._find(name)]
        strays += [each.name for layer, each in updates.items() if not self._find(f"{layer}.weight")]
        if strays:
            raise unapplied(path, strays, "belongs to no layer of this version's talker or S2Mel")

        changed: dict[TensorFile, set[str]] = {self._gpt: set(), self._s2mel: set()}
        for file, name, tensor in self._new_tensors(path, whole, updates, strength):
            if not torch.equal(tensor, file[name]):
                file[name] = tensor
                changed[file].add(name)
        methods = {"LoRA" if each.magnitude is None else "DoRA" for each in updates.values()}
        kind = " and ".join(sorted(methods) + ["whole tensors"] * bool(whole))
        kind += f", strength {strength:g}" if strength != 1 else ""
        return Change(path, kind, len(changed[self._gpt]), len(changed[self._s2mel]))

    def _new_tensors(
        self, path: Path, whole: dict[str, Tensor], updates: dict[str, LowRankUpdate], strength: float
    ) -> Iterator[tuple[TensorFile, str, Tensor]]:
        """Yields the whole tensors first, since a low-rank update applies to what they leave."""
        for stored, tensor in whole.items():
            for file, name in self._find(stored):
                old = file[name]
                is_resized = name in RESIZABLE and tensor.shape[1:] == old.shape[1:]
                if tensor.shape != old.shape and not is_resized:
                    shapes = f"{list(tensor.shape)}, and the base's has {list(old.shape)}"
                    raise ExportError(f"{path}: tensor '{stored}' has shape {shapes}")
                is_blended = strength != 1 and tensor.shape == old.shape
                yield file, name, torch.lerp(old, tensor.float(), strength) if is_blended else tensor.float()

        for layer, update in updates.items():
            for file, name in self._find(f"{layer}.weight"):
                is_transposed = update.is_for_a_table or name.startswith(LAYERS)
                weight = file[name].t() if is_transposed else file[name]
                if weight.ndim < 2 or not update.fits(weight):
                    shape = list(file[name].shape)
                    raise ExportError(
                        f"{path}: tensor '{update.name}' does not fit '{name}', of shape {shape}"
                    )
                merged = update.merged(weight, strength)
                yield file, name, merged.t().contiguous() if is_transposed else merged
                if update.bias is not None:
                    bias = name.removesuffix("weight") + "bias"
                    yield file, bias, file[bias] + strength * update.scale * update.bias

    def _find(self, stored: str) -> list[tuple[TensorFile, str]]:
        """Returns the base's file and name for a fine-tune's tensor, as a list of one or of none."""
        names = [root + name for name in _spellings(stored) for root in INNER_ROOTS]
        return [(file, name) for name in names for file in (self._gpt, self._s2mel) if name in file][:1]


def _spellings(stored: str) -> tuple[str, str]:
    return stored, plain_name(OUTER_ROOT.sub("", stored))


def _is_harmless(stored: str) -> bool:
    return any(map(HARMLESS.fullmatch, _spellings(stored)))
