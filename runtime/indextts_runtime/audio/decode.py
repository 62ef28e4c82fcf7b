"""Reads an audio file from its bytes, whatever it is called."""

import io
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass

import av
import numpy as np

from ..errors import InvalidInput
from .silence import speech_start

MIN_SECONDS = 1
MAX_SECONDS = 15
MAX_SKIPPED_SECONDS = 60
SILENCE = 1e-4  # Peak, about three steps of 16-bit audio.
UNSCALED = 4  # A floating-point file with such a peak holds integer samples.
RATES = range(4000, 384001)
MAX_BAD_PACKETS = 8  # A tag at the end of a file, or a cut, makes a few.
OPTIONS = {
    # Formats that are one file. Playlists and the like would make FFmpeg open other files and addresses.
    "format_whitelist": "wav,w64,aiff,caf,flac,mp3,aac,mov,ogg,matroska",
    "protocol_whitelist": "none",
    "max_pixels": "1",  # Or FFmpeg would decode a cover picture, however large.
}

Blocks = Iterator[tuple[np.ndarray, int]]  # Mono samples, and their rate.


@dataclass(frozen=True)
class Clip:
    samples: np.ndarray  # Mono float32.
    rate: int
    skipped_seconds: float
    was_cut: bool

    def warnings(self, name: str) -> list[str]:
        skipped = f"{self.skipped_seconds:.1f} s of silence at the start of {name} were skipped"
        cut = f"only the first {MAX_SECONDS} s of {name} were used"
        return [skipped] * bool(self.skipped_seconds) + [cut] * self.was_cut


def decode(data: bytes, name: str) -> Clip:
    """The first 15 s after any long silence. `name` is the input that the bytes came in, for the messages."""
    try:
        with closing(_blocks(data)) as blocks, np.errstate(all="ignore"):
            clip = _excerpt(blocks)
    except (av.FFmpegError, ValueError, OSError) as error:
        raise InvalidInput(
            f"{name} cannot be decoded. It must be the bytes of a WAV, FLAC, MP3, M4A, Ogg or WebM file, "
            "or a data: URL of them, never a path or an address"
        ) from error
    seconds = len(clip.samples) / clip.rate
    if seconds < MIN_SECONDS:
        raise InvalidInput(
            f"{name} must be at least {MIN_SECONDS} s long; this clip is {int(seconds * 100) / 100} s"
            + " after its leading silence" * bool(clip.skipped_seconds)
        )
    peak = np.abs(clip.samples).max()
    if not np.isfinite(peak):
        raise InvalidInput(f"{name} is damaged: it has samples that are not finite numbers")
    if peak > UNSCALED:
        clip.samples[:] /= peak
    if np.ptp(clip.samples) < 2 * SILENCE:
        raise InvalidInput(f"{name} is silent; it must have speech in its first {MAX_SKIPPED_SECONDS} s")
    return clip


def _excerpt(blocks: Blocks) -> Clip:
    """Decodes no more than it takes to find the speech and 15 s of it."""
    samples, rate = next(blocks, (np.zeros(0, np.float32), 0))
    if rate not in RATES:
        raise ValueError("no samples at a usable rate")
    start, longest = 0, MAX_SECONDS * rate
    while True:
        parts, count = [samples], len(samples)
        while count <= start + longest and (block := next(blocks, None)) and block[1] == rate:
            parts.append(block[0])
            count += len(block[0])
        samples, ended = np.concatenate(parts), count <= start + longest
        start, is_clear = speech_start(samples, rate)
        if ended or count > MAX_SKIPPED_SECONDS * rate + longest or (is_clear and count > start + longest):
            return Clip(samples[start : start + longest].copy(), rate, start / rate, count > start + longest)
        if not is_clear:
            start = min(count, MAX_SKIPPED_SECONDS * rate)


def _blocks(data: bytes) -> Generator[tuple[np.ndarray, int], None, None]:
    with av.open(io.BytesIO(data), "r", options=OPTIONS, metadata_errors="ignore") as container:
        if not container.streams.audio:
            raise ValueError("no audio stream")
        form, bad = None, 0
        for packet in container.demux(container.streams.audio[0]):
            try:
                frames = packet.decode()
            except av.InvalidDataError:
                if (bad := bad + 1) > MAX_BAD_PACKETS:
                    raise
                continue
            for decoded in frames:
                assert isinstance(decoded, av.AudioFrame)
                # Joined files can change form half way.
                if form != (form := (decoded.format.name, decoded.layout.name, decoded.sample_rate)):
                    to_float = av.AudioResampler(format="flt")
                for frame in to_float.resample(decoded):
                    channels = frame.to_ndarray().reshape(frame.samples, -1)
                    yield channels.mean(1, dtype=np.float32), frame.sample_rate
