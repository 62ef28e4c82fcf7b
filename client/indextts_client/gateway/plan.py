"""Turns a caller's options into the server's controls, and its samples into the caller's format."""

import asyncio
import secrets
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import Any

from .. import subtitles
from ..async_client import AsyncClient
from ..audio.formats import AudioFormat
from ..audio.writer import AudioEncoder, encode
from ..controls import CLIPS, CONTROLS, EMOTION_SOURCES, MAX_EMOTION_CHARACTERS, MAX_SEED, MIN_DURATION_FACTOR
from ..results import Speech
from .errors import ApiError
from .schemas import Options, data_url

MODEL_RATE, PCM_RATE = 22050, 24000  # The second is what OpenAI's clients take `pcm` to be.
SEEDS = MAX_SEED + 1
STOCK_VOICES = {"alloy", "ash", "ballad", "cedar", "coral", "echo", "fable", "marin", "nova", "onyx", "sage"}
STOCK_VOICES |= {"shimmer", "verse", "default"}
LANGUAGES = {
    "chinese": "zh",
    "mandarin": "zh",
    "english": "en",
    "japanese": "ja",
    "spanish": "es",
    "arabic": "ar",
    "german": "de",
    "french": "fr",
    "italian": "it",
    "korean": "ko",
    "portuguese": "pt",
    "russian": "ru",
}


@dataclass(frozen=True)
class Plan:
    client: AsyncClient
    controls: dict[str, Any]
    audio_format: AudioFormat
    tempo: float  # The part of `speed` that is beyond the model's own range.
    warnings: list[str]

    @classmethod
    async def make(cls, client: AsyncClient, options: Options) -> "Plan":
        if options.word_timestamps:
            raise ApiError(400, "there are times for segments, but not for words", param="word_timestamps")
        is_plain_pcm = options.response_format == "pcm" and options.encoding not in ("mulaw", "alaw")
        rate = PCM_RATE if is_plain_pcm and options.sample_rate is None else options.sample_rate
        audio_format = AudioFormat(options.response_format, rate, options.encoding, options.loudness)

        pace, extra = (
            min(max(1 / options.speed, MIN_DURATION_FACTOR), CONTROLS["duration_factor"].high),
            _extra_controls(options),
        )
        controls = {
            "duration_factor": pace,
            "seed": options.seed,
            **await _voice(client, options, extra),
            **extra,
        }
        controls["seed"] = _seed(controls["seed"])
        if options.max_new_tokens:
            controls.setdefault(
                "max_mel_tokens", min(options.max_new_tokens, int(CONTROLS["max_mel_tokens"].high))
            )
        if isinstance(language := controls.get("lang", options.language), str) and language:
            controls["lang"] = LANGUAGES.get(language.lower(), language)
        warnings = await _add_instructions(client, options.instructions.strip(), controls)
        paced_directly = {"duration_factor", "target_seconds"} & set(extra)
        if paced_directly and options.speed != 1:
            raise ApiError(
                400, f"speed takes the place of {paced_directly.pop()}; send only one", param="speed"
            )
        return cls(client, controls, audio_format, round(options.speed * pace, 6), warnings)

    @property
    def sample_rate(self) -> int:
        return self.audio_format.rate_for(MODEL_RATE)

    async def whole(self, text: str) -> tuple[bytes, Speech]:
        speech = await self.client.speak(text, **self.controls)
        audio = await asyncio.to_thread(
            encode, speech.samples, speech.sample_rate, self.audio_format, self.tempo
        )
        return audio, speech

    async def pieces(self, text: str) -> AsyncGenerator[tuple[bytes, Speech | None], None]:
        """Each piece of the file, with the chunk that gave it. The last is the encoder's own."""
        encoder = None
        async with self.client.stream(text, **self.controls) as chunks:
            async for chunk in chunks:
                encoder = encoder or AudioEncoder(self.audio_format, chunk.sample_rate, self.tempo)
                yield await asyncio.to_thread(encoder.add, chunk.samples), chunk
        if encoder:
            yield await asyncio.to_thread(encoder.finish), None


class Account:
    """What is told of an utterance at its end. It keeps no audio."""

    def __init__(self, plan: Plan, text: str) -> None:
        self._plan, self._characters, self._codes = plan, len(text), 0
        self._segments: list[dict[str, Any]] = []
        self.warnings = list(plan.warnings)

    def add(self, speech: Speech | None) -> None:
        if speech:
            self._codes += len(speech.codes)
            self.warnings += speech.warnings
            for segment in speech.details["segments"]:
                self._segments.append(
                    segment | {edge: segment[edge] / self._plan.tempo for edge in ("start", "end")}
                )

    def usage(self) -> dict[str, Any]:
        return {
            "input_tokens": self._characters,
            "output_tokens": self._codes,
            "total_tokens": self._characters + self._codes,
            "input_token_details": {"text_tokens": self._characters, "audio_tokens": 0},
        }

    def details(self) -> dict[str, Any]:
        return {
            "seed": self._plan.controls["seed"],
            "warnings": self.warnings,
            "segments": self._segments,
            "subtitles": {kind: subtitles.write(self._segments, kind) for kind in subtitles.KINDS},
        }


def _extra_controls(options: Options) -> dict[str, Any]:
    """The client checks their types. A name is checked here, so that the error can point to its field."""
    extra = {name: value for name, value in options.extra_params.items() if value is not None}
    if unknown := set(extra) - set(CONTROLS):
        name = min(unknown)
        raise ApiError(
            400, f"there is no control called {name!r}", "unknown_parameter", f"extra_params.{name}"
        )
    for name in set(CLIPS) & set(extra):
        try:
            data_url(extra[name])  # The client would read any other string as a path.
        except ValueError as error:
            raise ApiError(
                400, f"extra_params.{name}: {error}", "invalid_value", f"extra_params.{name}"
            ) from None
    # vLLM-Omni takes any strength, and -1 for no limit.
    if type(extra.get("emo_alpha")) in (int, float):
        extra["emo_alpha"] = min(max(extra["emo_alpha"], 0), 1)
    if extra.get("top_k") == -1:
        extra["top_k"] = 0
    return extra


async def _voice(client: AsyncClient, options: Options, extra: dict[str, Any]) -> dict[str, Any]:
    if {"voice", "ref_audio"} & set(extra):
        return {}
    if options.ref_audio:
        return {"ref_audio": options.ref_audio}
    name = options.voice.strip().casefold()
    if name in STOCK_VOICES and name not in {voice.name.casefold() for voice in await client.voices()}:
        return {}
    return {"voice": options.voice} if name else {}


async def _add_instructions(client: AsyncClient, instructions: str, controls: dict[str, Any]) -> list[str]:
    """Some stock clients always send them, so a server that cannot use them still speaks."""
    if not instructions:
        return []
    if any(controls.get(source) for source in EMOTION_SOURCES if source != "use_emo_text"):
        return ["instructions were not used, because extra_params gives the emotion"]
    if not (await client.info()).emotion_text:
        return ["instructions were not used, because the server was exported without --emotion-text"]
    controls["emo_text"] = instructions[:MAX_EMOTION_CHARACTERS]
    cut = f"only the first {MAX_EMOTION_CHARACTERS:,} characters of instructions were used"
    return [cut] * (len(instructions) > MAX_EMOTION_CHARACTERS)


def _seed(seed: Any) -> Any:
    """Drawn here, so that a header can tell it. One of 64 bits is folded into the server's 32."""
    if seed is None:
        return secrets.randbelow(SEEDS)
    if type(seed) is not int:
        return seed
    high, low = divmod(seed % SEEDS**2, SEEDS)
    return (high * 0x9E3779B1 + low) % SEEDS
