"""Reads a whole speech request, and applies the rules that involve more than one input."""

import secrets
from dataclasses import dataclass
from typing import Any, Self

from indextts_protocol.errors import Reason
from indextts_protocol.parameters import Parameters
from indextts_protocol.table import CLIP_OF, TABLE, Inputs

from ..errors import InvalidInput
from ..manifest.manifests import Manifest
from ..tensors import Tensors, int64
from .params import MAX_SEED, FlowParams, SamplingParams
from .values import read_input

# No request gives more audio than it could ask for. A gRPC message holds 2 GB, which is under 7 hours.
MAX_HOURS = int(TABLE["target_seconds"].high) // 3600


@dataclass(frozen=True)
class Request(Inputs):
    """A checked request. It has an attribute for each input of the table, with the defaults filled in.

    `emo_text` is the description to take the emotion from, which `use_emo_text` makes the text itself.
    """

    sampling: SamplingParams
    flow: FlowParams
    parameters: Parameters
    has_own_seed: bool
    has_own_interval: bool  # Without one, `max_pause_ms` also shortens the gaps between segments.
    has_own_segment_limit: bool  # Without one, a segment is also bounded by the time that it takes to say.

    @classmethod
    def read(cls, tensors: Tensors, manifest: Manifest, parameters: Parameters | None = None) -> Self:
        if "text" not in tensors:  # Triton only counts the inputs, so another can stand in for it.
            raise InvalidInput("text", "must be given")
        for name, clip in CLIP_OF.items():
            if name in tensors and clip in tensors:
                raise InvalidInput(name, f"takes the place of {clip}; send only one of them")
        if not (has_own_seed := "seed" in tensors):
            tensors = tensors | {"seed": int64(secrets.randbelow(MAX_SEED + 1))}
        values = {name: read_input(tensors, name, manifest) for name in TABLE}
        values["emo_text"] = _emotion_description(values, manifest)
        return cls(
            **values,
            sampling=SamplingParams.read(tensors, manifest),
            flow=FlowParams.read(tensors, manifest),
            parameters=parameters or Parameters(),
            has_own_seed=has_own_seed,
            has_own_interval="interval_silence" in tensors,
            has_own_segment_limit="max_text_tokens_per_segment" in tensors,
        )

    @property
    def clip_bytes(self) -> int:
        return len(self.ref_audio or b"") + len(self.emo_audio or b"")

    @property
    def needs_aligner(self) -> bool:
        return self.word_timestamps or self.max_takes > 1

    @property
    def speaker(self) -> bytes | str | None:
        """The voice, as a clip or as a registered voice's name."""
        return self.ref_audio if self.voice is None else self.voice

    @property
    def emotion_clip(self) -> bytes | str | None:
        """The speech to take the emotion from, as a clip or as a registered voice's name."""
        return self.emo_audio if self.emo_voice is None else self.emo_voice


def _emotion_description(values: dict[str, Any], manifest: Manifest) -> str | None:
    if values["emo_text"] and values["emo_text"].strip():
        asked_by, description = "emo_text", values["emo_text"]
    elif values["use_emo_text"]:
        asked_by, description = "use_emo_text", values["text"]
    else:
        return None
    if not manifest.emotion_text:
        raise InvalidInput(
            asked_by,
            "needs the Qwen emotion model, which this repository lacks. Use emo_vector, or add "
            'the model: install the "emotion" extra and export again with --emotion-text',
            Reason.MODEL_NOT_EXPORTED,
        )
    return description
