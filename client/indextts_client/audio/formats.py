"""The audio formats, and which rates and encodings each can hold."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ..errors import InvalidRequest
from .labels import Label

Encoding = Literal["pcm16", "pcm24", "mulaw", "alaw"]
PCM_CODECS = {"pcm16": "pcm_s16le", "pcm24": "pcm_s24le", "mulaw": "pcm_mulaw", "alaw": "pcm_alaw"}
RAW_MUXERS = {"pcm16": "s16le", "pcm24": "s24le", "mulaw": "mulaw", "alaw": "alaw"}
MPEG_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
MODEL_RATE = 22050
TELEPHONE_RATE = 8000
FLAC_STREAM_BLOCK = 256  # A player holds blocks back, and some drop one, so a stream has short ones.
QUIETEST, LOUDEST = -50, -5  # LUFS
LOWEST_PEAK, USUAL_PEAK = -20, -1  # dBFS
MODEL_RATE_KILOBITS = 128  # A higher bit rate needs a higher sample rate than the model's.
MP3_BIT_RATES = {  # They go by the least sample rate that has them.
    32000: (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
    16000: (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
    0: (8, 16, 24, 32, 40, 48, 56, 64),
}


@dataclass(frozen=True)
class Container:
    """How FFmpeg writes one kind of audio file, and what the file can hold."""

    media_type: str
    muxer: str = ""  # This is FFmpeg's name for it. Without one, the samples have no header.
    codec: str = ""  # Without one, the encoding decides.
    encodings: tuple[str, ...] = ()  # The first is the usual one. A lossy codec has none.
    rates: tuple[int, ...] | range = range(8000, 48001)
    usual_rate: int = 0  # Without one, the model's rate is used.
    options: dict[str, str] = field(default_factory=dict)
    stream_options: dict[str, str] = field(default_factory=dict)
    tag_options: dict[str, str] = field(default_factory=dict)  # With these, FFmpeg writes a tag of any name.
    # Encoder, muxer and a player's decoder together keep so much of a stream back: samples, and seconds more.
    lag: tuple[int, float] = (0, 0.0)


CONTAINERS = {
    "wav": Container("audio/wav", "wav", encodings=tuple(PCM_CODECS)),
    "flac": Container(
        "audio/flac",
        "flac",
        "flac",
        ("pcm16", "pcm24"),
        options={"metadata_header_padding": "0"},
        lag=(3 * FLAC_STREAM_BLOCK, 0),
    ),
    "mp3": Container(
        "audio/mpeg",
        "mp3",
        "libmp3lame",
        rates=MPEG_RATES,
        options={"id3v2_version": "0"},
        tag_options={"id3v2_version": "4"},
        lag=(5 * 1152, 0),
    ),
    "opus": Container(
        "audio/ogg",
        "ogg",
        "libopus",
        rates=(8000, 12000, 16000, 24000, 48000),
        usual_rate=24000,
        stream_options={"page_duration": "40000"},  # A page would otherwise wait for a second of audio.
        lag=(0, 0.12),
    ),
    "aac": Container(
        "audio/aac", "adts", "aac", rates=MPEG_RATES, tag_options={"write_id3v2": "1"}, lag=(4 * 1024, 0)
    ),
    "m4a": Container(
        "audio/mp4",
        "ipod",
        "aac",
        rates=MPEG_RATES,
        stream_options={"movflags": "empty_moov", "frag_duration": "100000"},
        tag_options={"movflags": "use_metadata_tags"},
        lag=(4 * 1024, 0.2),
    ),
    "pcm": Container("audio/pcm", encodings=tuple(PCM_CODECS)),
    "mulaw": Container("audio/basic", encodings=("mulaw",)),
    "alaw": Container("audio/PCMA", encodings=("alaw",)),
}
EXTENSIONS = {name: name for name in CONTAINERS} | {"ogg": "opus", "raw": "pcm", "ulaw": "mulaw"}


@dataclass(frozen=True)
class AudioFormat:
    """The format of a file or a stream. A field that is None keeps the container's default.

    A `label` that is None leaves the speech unmarked.
    """

    container: str = "wav"
    sample_rate: int | None = None
    encoding: Encoding | None = None
    loudness: float | None = None  # LUFS
    bit_rate: int | None = None  # kbit/s
    peak: float | None = None  # dBFS
    label: Label | None = field(default_factory=Label)

    def __post_init__(self) -> None:
        if self.container not in CONTAINERS:
            raise InvalidRequest(f"the audio format must be one of {', '.join(CONTAINERS)}")
        encodings, rates = self.facts.encodings, self.facts.rates
        if self.encoding and self.encoding not in encodings:
            allowed = " or ".join(encodings) or "left out"
            raise _refusal("encoding", f"must be {allowed} for {self.container}, not {self.encoding}")
        if (rate := self.sample_rate) is not None and rate not in rates:
            raise _refusal("sample_rate", f"must be {_listed(rates)} for {self.container}, not {rate}")
        if self.loudness is not None and not QUIETEST <= self.loudness <= LOUDEST:
            raise _refusal("loudness", f"must be {QUIETEST} to {LOUDEST} LUFS, not {self.loudness:g}")
        if self.peak is not None and not LOWEST_PEAK <= self.peak <= 0:
            raise _refusal("peak", f"must be {LOWEST_PEAK} to 0 dB, not {self.peak:g}")
        if self.bit_rate is not None:
            self._check_bit_rate(self.rate_for(MODEL_RATE))

    def _check_bit_rate(self, rate: int) -> None:
        """Refuses a bit rate that the encoder lacks. It would take the nearest, without a word."""
        if self.facts.encodings:
            raise _refusal("bit_rate", f"is for mp3, aac, m4a and opus, not for {self.container}")
        allowed: Sequence[int] = range(8, min(256, 6 * rate // 1000) + 1)
        if self.container == "mp3":
            allowed = next(bit_rates for least, bit_rates in MP3_BIT_RATES.items() if rate >= least)
        if self.bit_rate not in allowed:
            raise _refusal("bit_rate", f"must be {_listed(allowed)} kbit/s for {self.container} at {rate} Hz")

    @property
    def facts(self) -> Container:
        return CONTAINERS[self.container]

    @property
    def sample_encoding(self) -> str:
        """The encoding of the samples, which is empty for a lossy codec."""
        return self.encoding or next(iter(self.facts.encodings), "")

    @property
    def ceiling(self) -> float:
        """The level that no true peak may pass, if `loudness` or `peak` is set."""
        return 10 ** ((USUAL_PEAK if self.peak is None else self.peak) / 20)

    @property
    def is_limited(self) -> bool:
        return self.loudness is not None or self.peak is not None

    @property
    def is_lossy(self) -> bool:
        return not self.facts.encodings

    def rate_for(self, model_rate: int) -> int:
        usual = TELEPHONE_RATE if self.sample_encoding in ("mulaw", "alaw") else self.facts.usual_rate
        if (self.bit_rate or 0) > MODEL_RATE_KILOBITS:
            usual = 44100 if 44100 in self.facts.rates else 48000
        return int(self.sample_rate or usual or model_rate)


def container_of(path: Path) -> str:
    if not (container := EXTENSIONS.get(path.suffix.lower().lstrip("."))):
        raise InvalidRequest(f"the name of an audio file must end in .{', .'.join(EXTENSIONS)}: {path}")
    return container


def _refusal(name: str, complaint: str) -> InvalidRequest:
    return InvalidRequest(f"{name} {complaint}", name)


def _listed(rates: Sequence[int]) -> str:
    return (
        f"{rates[0]} to {rates[-1]}" if isinstance(rates, range) else f"one of {', '.join(map(str, rates))}"
    )
