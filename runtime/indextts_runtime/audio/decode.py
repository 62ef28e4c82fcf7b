"""Reads an audio file from its bytes, whatever it is called."""

import io
from dataclasses import dataclass

import av
import numpy as np

from ..errors import InvalidInput

MIN_SECONDS = 1
MAX_SECONDS = 15
SILENCE = 1e-4  # Peak, about three steps of 16-bit audio.
RATES = range(4000, 384001)
# Formats that are one file. Playlists and the like would make FFmpeg open other files and addresses.
OPTIONS = {
    "format_whitelist": "wav,w64,aiff,caf,flac,mp3,aac,mov,ogg,matroska",
    "protocol_whitelist": "none",
}


@dataclass(frozen=True)
class Clip:
    samples: np.ndarray  # Mono float32.
    rate: int
    was_cut: bool


def decode(data: bytes, name: str) -> Clip:
    """The first 15 s. `name` is the input that the bytes came in, for the messages."""
    try:
        clip = _read(data)
    except (av.FFmpegError, ValueError, OSError) as error:
        raise InvalidInput(
            f"{name} cannot be decoded. It must be the bytes of a WAV, FLAC, MP3, M4A, Ogg or WebM file, "
            "or a data: URL of them, never a path or an address"
        ) from error
    seconds = len(clip.samples) / clip.rate
    if seconds < MIN_SECONDS:
        raise InvalidInput(
            f"{name} must be at least {MIN_SECONDS} s long; this clip is {int(seconds * 100) / 100} s"
        )
    peak = np.abs(clip.samples).max()
    if not np.isfinite(peak):
        raise InvalidInput(f"{name} is damaged: it has samples that are not finite numbers")
    if peak < SILENCE:
        raise InvalidInput(f"{name} is silent; it must have speech in its first {MAX_SECONDS} s")
    return clip


def _read(data: bytes) -> Clip:
    with av.open(io.BytesIO(data), "r", container_options=OPTIONS, metadata_errors="ignore") as container:
        if not container.streams.audio:
            raise ValueError("no audio stream")
        to_float = av.AudioResampler(format="flt")
        parts, count, rate = [np.zeros(0, np.float32)], 0, 0
        for decoded in container.decode(container.streams.audio[0]):
            for frame in to_float.resample(decoded):
                rate = frame.sample_rate
                parts.append(frame.to_ndarray().reshape(frame.samples, -1).mean(1, dtype=np.float32))
                count += frame.samples
            if rate and count > MAX_SECONDS * rate:
                break
    if rate not in RATES:
        raise ValueError("no samples at a usable rate")
    return Clip(np.concatenate(parts)[: MAX_SECONDS * rate], rate, count > MAX_SECONDS * rate)
