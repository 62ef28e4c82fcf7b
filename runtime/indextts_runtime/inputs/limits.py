"""The limits on a request that depend on the checkpoint and on how it was exported."""

import hashlib
from dataclasses import asdict, replace

from indextts_protocol import VERSION
from indextts_protocol.description import Description
from indextts_protocol.table import TABLE, Input

from ..manifest.manifests import Manifest


def limits_of(manifest: Manifest) -> dict[str, float]:
    """Returns the limits by the names under which the server publishes them."""
    return {
        "max_mel_tokens": manifest.talker.max_codes,
        "max_text_tokens_per_segment": manifest.text.max_tokens,
        **asdict(manifest.limits),
    }


def model_name(manifest: Manifest) -> str:
    return f"{manifest.title} {manifest.weights}, preset {manifest.preset}"


def describe(manifest: Manifest, default_voice: bytes) -> Description:
    voice = hashlib.sha256(default_voice).hexdigest()
    return Description(VERSION, model_name(manifest), limits_of(manifest), voice)


def served_input(name: str, manifest: Manifest) -> Input:
    """Returns the table's entry with the upper bound and the default that hold for this repository."""
    entry = TABLE[name]
    if name == "diffusion_steps":  # The preset chooses this default.
        return replace(entry, default=manifest.s2mel.steps)
    if entry.limit:
        high = limits_of(manifest)[entry.limit]
        return replace(entry, high=high, default=min(entry.default, high))
    return entry
