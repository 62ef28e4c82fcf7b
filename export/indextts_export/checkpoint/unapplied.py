"""Finds tensors that training added and that no network reads. To ignore one would change the speech."""

import re
from collections.abc import Collection
from pathlib import Path

from ..errors import ExportError
from .tensor_file import TensorFile

# Checkpoints have these, and speech does not depend on them.
HARMLESS = re.compile(
    r"""
      (?: optimizer | scheduler | lr_scheduler | scaler | rng | inference_model | text_head ) \w* \. .*
    | (?: gpt\. )? (?: w[tp]e\.weight | h\.\d+\.attn\.(?:masked_)?bias )
    | .* \.original_module\. .*
    """,
    re.VERBOSE,
)
# The methods of parameter-efficient training put these words into their tensors' names.
TRAINED_CHANGE = re.compile(
    r"""
    (?<![a-z])
    (?: [dl]ora | loha | lokr | hada | ia3 | b?oft | vera | adapters? | delta | parametrizations
      | prefix_(?:encoder|tuning) | prompt_(?:encoder|embeddings?) | soft_prompt | trainable_tokens
    ) (?![a-z])
    """,
    re.VERBOSE | re.IGNORECASE,
)
TALKER_LAYER = re.compile(
    r"gpt\.h\.\d+\.(?:ln_[12]|attn\.c_(?:attn|proj)|mlp\.c_(?:fc|proj))\.(?:weight|bias)"
)
OF_A_PLAIN_LAYER = {"weight", "bias", "running_mean", "running_var", "num_batches_tracked"}
MOST_NAMED = 3


def refuse_unapplied(file: TensorFile) -> None:
    """Checks a file of the model itself. It may have unused tensors, as the official ones do."""
    names = [name for name in file if not HARMLESS.fullmatch(name) and _looks_trained(name, file)]
    if names:
        raise unapplied(file.path, names, "looks like a trained change, of a kind that export cannot apply")


def unapplied(path: Path, names: Collection[str], reason: str) -> ExportError:
    first, *others = names
    listed = ", ".join(f"'{name}'" for name in others[: MOST_NAMED - 1])
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    also = f" The same goes for {listed}{more}." if others else ""
    return ExportError(
        f"{path}: tensor '{first}' {reason}.{also} Without it the speech would not be the fine-tune's, so "
        "have its trainer merge it into the usual tensors"
    )


def _looks_trained(name: str, file: TensorFile) -> bool:
    if TRAINED_CHANGE.search(name) or (name.startswith("gpt.h.") and not TALKER_LAYER.fullmatch(name)):
        return True
    # Anything else inside a layer that has a weight, such as a quantiser's scale, must act on that weight.
    parts = re.sub("_[gv]$", "", name).split(".")
    return any(
        ".".join([*parts[:end], "weight"]) in file.tensors and ".".join(parts[end:]) not in OF_A_PLAIN_LAYER
        for end in range(1, len(parts))
    )
