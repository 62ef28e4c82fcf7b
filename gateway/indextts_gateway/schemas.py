"""The bodies that callers send. As in vLLM-Omni, an unknown field is ignored and null means absent."""

from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)

from indextts_client.audio.formats import Encoding

MAX_BATCH = 32
MAX_NAME_CHARACTERS = 1000  # No voice or language comes near it. The server has the exact limits.
# OpenAI's API lacks these fields, so a request with one comes from a vLLM-Omni client.
VLLM_FIELDS = {"ref_audio", "extra_params", "stream"}


def data_url(value: Any) -> Any:
    if not isinstance(value, str) or value[:5].lower() != "data:":
        raise ValueError("it must be a data: URL; the gateway fetches no address and opens no path")
    return value


def _voice_name(value: Any) -> Any:
    return value.get("id") if isinstance(value, dict) else value


class Body(BaseModel):
    """The base of every JSON body. It drops null fields, and refuses NaN and infinity."""

    model_config = ConfigDict(allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        return {name: value for name, value in values.items() if value is not None}


class Options(Body):
    """The fields that say how to speak, which every route shares.

    Their ranges are those of OpenAI's and vLLM-Omni's APIs. translation.py maps them onto the controls.
    """

    model: str = ""
    voice: Annotated[str, BeforeValidator(_voice_name)] = Field(
        "", validation_alias=AliasChoices("voice", "speaker"), max_length=MAX_NAME_CHARACTERS
    )
    ref_audio: Annotated[str, AfterValidator(data_url)] = ""
    instructions: str = ""
    language: str = Field("", max_length=MAX_NAME_CHARACTERS)
    speed: float = Field(1, ge=0.25, le=4)
    seed: int | None = Field(None, ge=-(2**63), lt=2**64)
    max_new_tokens: int | None = Field(None, ge=1, le=4096)
    extra_params: dict[str, Any] = {}
    word_timestamps: bool = False
    response_format: Literal["mp3", "opus", "aac", "flac", "wav", "pcm", "m4a", "mulaw", "alaw"] = "wav"
    sample_rate: int | None = None
    encoding: Encoding | None = None
    loudness: float | None = None
    bit_rate: int | None = None
    peak: float | None = None


class Item(Options):
    """One text, and how to speak it."""

    input: str


class SpeechRequest(Item):
    """The body of POST /v1/audio/speech."""

    stream: bool | Literal["sse", "audio"] | None = None
    stream_format: Literal["sse", "audio"] | None = None

    @model_validator(mode="after")
    def _default_format(self) -> "SpeechRequest":
        """Picks MP3 for a request that OpenAI would take, and leaves vLLM-Omni's WAV for the rest."""
        given = self.model_fields_set
        if "response_format" not in given and {"model", "voice"} <= given and not VLLM_FIELDS & given:
            self.response_format = "mp3"
        return self

    def delivery(self, streams_by_default: bool) -> str:
        """Returns how the audio is sent: `whole`, `audio` or `sse`."""
        if self.stream_format or isinstance(self.stream, str):
            return str(self.stream_format or self.stream)
        if self.stream is None:
            return "audio" if streams_by_default else "whole"
        return "sse" if self.stream else "whole"


class BatchRequest(Options):
    """The body of POST /v1/audio/speech/batch. Its own options are the defaults of its items."""

    items: list[Item] = Field(min_length=1, max_length=MAX_BATCH)

    @property
    def shared_size(self) -> int:
        """About how many bytes the batch's options add to each item's request."""
        values = [self.ref_audio, self.instructions, *self.extra_params.values()]
        return sum(len(value if isinstance(value, str) else str(value)) for value in values)

    def merged(self, item: Item) -> Item:
        """Returns the item with the batch's options filled in."""
        inherited = self.model_fields_set - item.model_fields_set - {"items"}
        if item.voice:  # The batch's clip would win over the item's own voice.
            inherited.discard("ref_audio")
        return item.model_copy(update={name: getattr(self, name) for name in inherited})


class VoiceEdit(Body):
    """The body of PATCH /v1/audio/voices/NAME. What it leaves out stays, and a default that is null goes."""

    model_config = ConfigDict(extra="forbid")  # A misspelt field would look like a change that was made.

    speaker_description: str | None = None
    consent: str | None = None
    ref_text: str | None = None
    shared: bool | None = None
    defaults: dict[str, Any] = {}


class SessionConfig(Options):
    """The WebSocket's `session.config` message."""

    stream_audio: bool | None = None
    split_granularity: Literal["none", "sentence", "clause"] = "none"
    flush_after_ms: int | None = Field(None, ge=0, le=60_000)
    idle_seconds: float = Field(30, ge=1, le=3600)


class InputMessage(Body):
    """The WebSocket's `input.*` messages. Only `input.text` has a text."""

    text: str = ""
    reply_id: Annotated[str, Field(max_length=128)] | Annotated[int, Field(ge=-(2**63), lt=2**64)] | None = (
        None
    )
