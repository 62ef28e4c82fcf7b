"""The request parameters of the entry models. The client and the gateway set them for their own use."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self


@dataclass(frozen=True)
class Parameters:
    """Each is one of Triton's request parameters, and not an input tensor."""

    omit_silence: bool = False  # The pauses are left out of `audio`, and listed in `details.silences`.
    optional_voice: bool = False  # If `voice` is not registered, the default voice speaks.
    unhurried: bool = False  # Nobody listens to this stream yet, so it is made as `tts` would make it.
    probe: bool = False  # The answer is empty, and only shows that the server takes requests.
    describe: bool = False  # The answer's `details` are a `Description`, even if the server is full.
    allow_silence: bool = False  # A text with nothing to speak gives a silence and a warning.
    in_reply: bool = False  # More sentences follow this stream, so it is cut into fewer chunks.
    cap_emotion: bool = False  # The weights that `emo_text` gives are scaled down if they hide the voice.
    lead_ms: int = 0  # The listener has so much to play before this stream is needed.
    caller: str = ""  # The requests that have the same one share one caller's turns.
    key: str = ""  # This is the name of the gateway's key. Keys get equal shares, whatever their callers.
    owner: str = ""  # The request also reaches this owner's private voices, and registers its own there.
    administers: bool = False  # The owner may change any shared voice, as a request without one may.
    shared: bool = False  # The voice that the owner registers is for everybody.

    @classmethod
    def read(cls, values: Mapping[str, Any]) -> Self:
        given = {
            field.name: values[field.name]
            for field in fields(cls)
            if type(values.get(field.name)) is field.type
        }
        return cls(**given)
