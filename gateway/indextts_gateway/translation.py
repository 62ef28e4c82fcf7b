"""Translates the fields of OpenAI's and vLLM-Omni's requests into the server's controls."""

import math
import secrets
from dataclasses import dataclass, replace
from typing import Any, Self

from indextts_client import AsyncClient, Label
from indextts_client.audio.formats import MODEL_RATE, AudioFormat
from indextts_client.audio.loudness import FIRST_SECONDS
from indextts_client.controls import (
    CLIPS,
    CONTROLS,
    EMOTION_SOURCES,
    MAX_EMOTION_CHARACTERS,
    MAX_SEED,
    MIN_DURATION_FACTOR,
)
from indextts_client.defaults import Defaults
from indextts_client.inputs import glossary_text
from indextts_protocol.errors import Reason
from indextts_protocol.table import DESCRIPTION_STRENGTH
from indextts_protocol.voices import language_code

from .accounts.caller import Caller
from .errors import ApiError
from .schemas import MAX_NAME_CHARACTERS, Options, data_url

PCM_RATE = 24000  # OpenAI's clients take `pcm` to have this rate.
PLAYABLE_SECONDS = 0.5  # Players such as Pipecat's start only when they have so much.
RESAMPLER_SECONDS, TEMPO_SECONDS = 0.1, 0.15  # These steps keep about so much back.
# The caller's fields that become controls of another name.
FIELD_OF = {"lang": "language", "emo_text": "instructions", "max_mel_tokens": "max_new_tokens"}
SEED_COUNT = MAX_SEED + 1
GOLDEN_RATIO_HASH = 0x9E3779B1
STOCK_VOICES = {"alloy", "ash", "ballad", "cedar", "coral", "echo", "fable", "marin", "nova", "onyx", "sage"}
STOCK_VOICES |= {"shimmer", "verse", "default"}


@dataclass(frozen=True)
class SpeechSettings:
    """What a caller's options come to: the controls for the server, and how to encode its samples."""

    model: str
    client: AsyncClient  # It calls that model's servers, in the name of the caller's key.
    controls: dict[str, Any]
    audio_format: AudioFormat
    tempo: float  # The encoder makes up the part of `speed` that is beyond the model's own range.
    has_stock_voice: bool  # A stock name means the default voice, unless one of that name is registered.
    warnings: list[str]
    default_stream: bool | None  # This is the operator's choice for a request that does not say.
    field_of: dict[str, str]  # An error about one of these controls names the field that was sent.
    caps_emotion: bool  # The emotion is from instructions, and nobody has chosen its strength.
    has_own_seed: bool  # If not, the seed among the controls was drawn here.

    @property
    def first_bytes_seconds(self) -> float:
        """A stream's first bytes wait until so much has been encoded, unless its first chunk was chosen."""
        if "first_chunk_ms" in self.controls:
            return 0
        samples, seconds = self.audio_format.facts.lag
        return PLAYABLE_SECONDS + samples / self.audio_format.rate_for(MODEL_RATE) + seconds

    @property
    def first_chunk_ms(self) -> int:
        """The first chunk that fills the first bytes by itself."""
        measured = 0 if self.audio_format.loudness is None else FIRST_SECONDS
        seconds = (max(self.first_bytes_seconds, measured) + RESAMPLER_SECONDS) * self.tempo
        seconds += TEMPO_SECONDS * (self.tempo != 1)
        return math.ceil(1000 * seconds)

    @property
    def stream_controls(self) -> dict[str, Any]:
        """What a stream is asked for unless the caller says otherwise. A seed alone would fix its cuts."""
        return {"first_chunk_ms": self.first_chunk_ms} | ({} if self.has_own_seed else {"cuts": "auto"})

    def without_tone(self) -> Self:
        label = self.audio_format.label and replace(self.audio_format.label, tone=False)
        return replace(self, audio_format=replace(self.audio_format, label=label))

    @property
    def size(self) -> int:
        """About how many bytes these settings hold, which is much if they have clips."""
        return sum(len(value) for value in self.controls.values() if isinstance(value, str))


async def translate(caller: Caller, options: Options, checks_voice: bool = False) -> SpeechSettings:
    """Turns a caller's options into settings. They overrule the voice's defaults, and those the gateway's."""
    service, client = caller.service, caller.client(options.model)
    audio_format = _audio_format(options, service.label)
    extra = _extra_controls(options)
    voice = _voice(options, extra)
    defaults = (await _voice_defaults(client, (voice | extra).get("voice"), checks_voice)).over(
        service.defaults
    )
    if own_pace := [name for name in ("duration_factor", "target_seconds") if name in extra]:
        if options.speed != 1:
            raise ApiError(400, f"speed takes the place of {own_pace[0]}; send only one", param="speed")
        speed = 1.0
    else:
        speed = min(max(options.speed * (defaults.speed or 1), 0.25), 4)  # Stock clients always send a speed.
    duration_factor = await _duration_factor(client, speed)

    controls: dict[str, Any] = {"duration_factor": duration_factor, "seed": options.seed} | voice | extra
    has_own_seed = controls["seed"] is not None
    controls["seed"] = _seed(controls["seed"])
    if options.word_timestamps:
        controls["word_timestamps"] = True
    if defaults.first_chunk_ms:
        controls.setdefault("first_chunk_ms", defaults.first_chunk_ms)
    if options.max_new_tokens and "max_mel_tokens" not in controls:
        controls["max_mel_tokens"] = min(options.max_new_tokens, await _highest(client, "max_mel_tokens"))
    language = controls.get("lang", options.language or defaults.language)
    if isinstance(language, str) and 0 < len(language) <= MAX_NAME_CHARACTERS:
        controls["lang"] = language_code(language)
    warnings = await _add_instructions(client, options.instructions.strip(), controls)
    if not any(controls.get(source) for source in EMOTION_SOURCES):
        emotion = defaults.model_dump(include={"emo_vector", "emo_voice", "emo_alpha"}, exclude_none=True)
        if defaults.emo_voice and not await client.voice(defaults.emo_voice):  # It has been deleted since.
            warnings.append(
                f"the default emo_voice was not used, as there is no voice {defaults.emo_voice!r}"
            )
            del emotion["emo_voice"]
        controls = emotion | controls
        warnings += await _add_instructions(client, defaults.instructions or "", controls)
    uses_instructions = controls.get("emo_text") != extra.get("emo_text")
    caps_emotion = uses_instructions and "emo_alpha" not in controls
    if caps_emotion:
        controls["emo_alpha"] = DESCRIPTION_STRENGTH

    tempo = round(speed * duration_factor, 6)
    has_stock_voice = is_stock_name(options.voice) and controls.get("voice") == options.voice
    field_of = {control: field for control, field in FIELD_OF.items() if control not in extra}
    return SpeechSettings(
        service.models.require(options.model),
        client,
        controls,
        audio_format,
        tempo,
        has_stock_voice,
        warnings,
        defaults.stream,
        field_of,
        caps_emotion,
        has_own_seed,
    )


async def _voice_defaults(client: AsyncClient, name: Any, must_exist: bool) -> Defaults:
    if not isinstance(name, str):
        return Defaults()
    if voice := await client.voice(name):
        return Defaults.of_voice(voice.notes)
    if must_exist and not is_stock_name(name):
        message = f"voice must be a registered voice, and there is none called {name!r}"
        raise ApiError(400, message, Reason.VOICE_NOT_FOUND, "voice")
    return Defaults()


def is_stock_name(name: str) -> bool:
    return name.strip().casefold() in STOCK_VOICES


def _audio_format(options: Options, label: Label | None) -> AudioFormat:
    rate = options.sample_rate
    if rate is None and options.response_format == "pcm" and options.encoding not in ("mulaw", "alaw"):
        rate = PCM_RATE
    return AudioFormat(
        options.response_format,
        rate,
        options.encoding,
        options.loudness,
        options.bit_rate,
        options.peak,
        label,
    )


async def _highest(client: AsyncClient, control: str) -> float:
    """Returns the server's upper bound for a control."""
    return (await client.limits())[CONTROLS[control].limit]


async def _duration_factor(client: AsyncClient, speed: float) -> float:
    """Returns the pace within the model's own range that is nearest to the speed."""
    if speed < 1:
        return min(1 / speed, await _highest(client, "duration_factor"))
    return max(1 / speed, MIN_DURATION_FACTOR)


def _extra_controls(options: Options) -> dict[str, Any]:
    """Returns the controls of `extra_params`. Their names are checked here, and their types by the client."""
    extra = {name: value for name, value in options.extra_params.items() if value is not None}
    if unknown := set(extra) - set(CONTROLS):
        name = min(unknown)
        message = f"there is no control called {name!r}"
        raise ApiError(400, message, "unknown_parameter", f"extra_params.{name}")
    for name in set(CLIPS) & set(extra):
        try:
            data_url(extra[name])  # The client would read any other string as a path.
        except ValueError as error:
            field = f"extra_params.{name}"
            raise ApiError(400, f"{field}: {error}", "invalid_value", field) from None
    if "glossary" in extra:
        extra["glossary"] = glossary_text(extra["glossary"])  # As a string, it counts in the settings' size.
    # vLLM-Omni takes any strength, and -1 for no limit.
    if type(extra.get("emo_alpha")) in (int, float):
        strength = CONTROLS["emo_alpha"]
        extra["emo_alpha"] = min(max(extra["emo_alpha"], strength.low), strength.high)
    if extra.get("top_k") == -1:
        extra["top_k"] = 0
    return extra


def _voice(options: Options, extra: dict[str, Any]) -> dict[str, Any]:
    if "voice" in extra or "ref_audio" in extra:
        return {}
    if options.ref_audio:
        return {"ref_audio": options.ref_audio}
    return {"voice": options.voice} if options.voice.strip() else {}


async def _add_instructions(client: AsyncClient, instructions: str, controls: dict[str, Any]) -> list[str]:
    """Sets `emo_text` if the server can use it, and returns any warnings.

    Some stock clients always send instructions, so a server that cannot use them must still speak.
    """
    if not instructions:
        return []
    if any(controls.get(source) for source in EMOTION_SOURCES if source != "use_emo_text"):
        return ["instructions were not used, because extra_params gives the emotion"]
    if not (await client.info()).emotion_text:
        return ["instructions were not used, because the server was exported without --emotion-text"]
    controls["emo_text"] = instructions[:MAX_EMOTION_CHARACTERS]
    if len(instructions) > MAX_EMOTION_CHARACTERS:
        return [f"only the first {MAX_EMOTION_CHARACTERS:,} characters of instructions were used"]
    return []


def _seed(seed: Any) -> Any:
    """Folds a 64-bit seed into the server's 32 bits. A missing one is drawn here, for the X-Seed header."""
    if seed is None:
        return secrets.randbelow(SEED_COUNT)
    if type(seed) is not int:
        return seed  # The client refuses it by name.
    high, low = divmod(seed % SEED_COUNT**2, SEED_COUNT)
    return (high * GOLDEN_RATIO_HASH + low) % SEED_COUNT
