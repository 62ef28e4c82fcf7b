"""Turns the companions' recordings into requests, and checks the answers against them."""

import numpy as np

from indextts_export.companions import CHATTERBOX, PERSONAPLEX
from indextts_runtime.manifest.discovery import load_manifests
from indextts_runtime.models.chatterbox_flow_encoder import FlowEncoderModel
from indextts_runtime.models.personaplex_depformer import DepformerModel
from indextts_runtime.repository.parts import OptionalPart
from indextts_runtime.settings import Settings
from testkit.conformance.kit import LOGITS, MU

FLOW_ENCODER, DEPFORMER = "chatterbox_flow_encoder", "personaplex_depformer"
# Each checkpoint, with its options for export.
COMPANIONS = {
    "flow_encoder": (CHATTERBOX, {}),
    "depformer_tiny": (PERSONAPLEX, {"heads": 2}),
    "depformer_tiny_8step": (PERSONAPLEX, {"heads": 2}),
    "depformer_full": (PERSONAPLEX, {}),
}
TYPES = {"do_sample": bool, "temperature": np.float32, "top_k": np.int32, "seed": np.int64}
ENCODER_INPUTS = ["tokens", "speaker_embedding"]
DEPFORMER_INPUTS = ["text_token", "transformer_hidden", "audio_target", "audio_provided"]


def row_of(case, **changes):
    """The inputs without a batch axis. The depformer's are greedy unless changed."""
    if "mu" in case:
        row = {name: case[name] for name in ENCODER_INPUTS}
    else:
        row = {name: case[name] for name in DEPFORMER_INPUTS} | {"do_sample": False}
    types = {name: np.asarray(value).dtype for name, value in row.items()} | TYPES
    return {
        name: np.array(value, types[name], ndmin=1)
        for name, value in (row | changes).items()
        if value is not None
    }


def request_of(*rows):
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


def causal(case):
    """The recorded frame and logits, with the last step attending to the first, as it does here."""
    frame, logits = case["frame"].copy(), case["logits"].copy()
    logits[-1] = case["last_logits_causal"]
    if not case["audio_provided"][-1]:
        frame[-1] = case["last_token_causal"]
    return frame, logits


def difference(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    return float(np.abs(actual - expected).max())


def assert_matches(outputs, case, precision="float32"):
    """Returns the largest difference."""
    if "mu" in case:
        found, limit = max(difference(outputs[name], case[name]) for name in ("mu", "speaker")), MU[precision]
    else:
        frame, logits = causal(case)
        assert difference(outputs["frame"], frame) == 0, "the codes differ"
        found, limit = difference(outputs["logits"], logits) if "logits" in outputs else 0, LOGITS[precision]
    assert found <= limit, f"it differs by {found:.1e}, and may by {limit:.1e}"
    return found


def forced(case):
    """Gives the row with every stream provided, so that one flipped pick cannot spread."""
    return (
        row_of(case) if "mu" in case else row_of(case, audio_target=causal(case)[0], audio_provided=[1] * 16)
    )


class Direct:
    """Calls a companion's model in this process, without a server."""

    def __init__(self, root, device=None, settings=None):
        (manifest,) = load_manifests(root)
        self.optional_part = OptionalPart(root, manifest, settings or Settings(threads=1))
        if device:
            vars(self.optional_part)["device"] = device
        self.model = {FLOW_ENCODER: FlowEncoderModel, DEPFORMER: DepformerModel}[manifest.model](self)

    def run(self, rows, wanted=("logits",)):
        return self.model.run([self.model.read(row, set(wanted)) for row in rows])
