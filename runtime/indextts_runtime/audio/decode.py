"""Decodes an audio file from its bytes, and keeps the part of it that serves as a reference clip."""

import io
import itertools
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
SILENT_PEAK = 1e-4  # A clip with a lower peak is silent. This is about three steps of 16-bit audio.
UNSCALED_PEAK = 4  # A floating-point file with a higher peak holds integer samples.
RATES = range(4000, 384001)
MAX_BAD_PACKETS = 8  # A file that is truncated, or that ends with a tag, has a few.
# A small file can hold hours of silence on many channels, or a million empty packets. Decoding stops after
# this many samples, with each packet counted as some more. That covers 75 s of 16 channels at 48 kHz.
MAX_DECODED_SAMPLES = 64_000_000
SAMPLES_PER_PACKET = 1000
MAX_SEARCHES = 4  # A level that keeps rising would move the start of the speech a little at every search.
FFMPEG_OPTIONS = {
    # Each of these formats is one file. A playlist would make FFmpeg open other files and addresses.
    "format_whitelist": "wav,w64,aiff,caf,flac,mp3,aac,mov,ogg,matroska",
    "protocol_whitelist": "none",
    "max_pixels": "1",  # Otherwise FFmpeg would decode a cover picture, however large.
}

Blocks = Iterator[tuple[np.ndarray, int]]  # Each block is some mono samples and their rate.


@dataclass(frozen=True)
class Clip:
    """Holds the samples that are used of an audio file, and says what was left out."""

    samples: np.ndarray  # mono, float32
    rate: int
    skipped_seconds: float
    was_cut: bool

    def warnings(self, name: str) -> list[str]:
        warnings = []
        if self.skipped_seconds:
            warnings.append(f"{self.skipped_seconds:.1f} s of silence at the start of {name} were skipped")
        if self.was_cut:
            warnings.append(f"only the first {MAX_SECONDS} s of {name} were used")
        return warnings


def decode(data: bytes, name: str) -> Clip:
    """Returns the first 15 s after any long silence. Errors call the file `name`, the input it came in."""
    try:
        with closing(_decode_blocks(data, name)) as blocks, np.errstate(all="ignore"):
            clip = _read_clip(blocks)
    except (av.FFmpegError, ValueError, OSError) as error:
        raise InvalidInput(
            name,
            "cannot be decoded. It must be the bytes of a WAV, FLAC, MP3, M4A, Ogg or WebM file, "
            "or a data: URL of them, never a path or an address",
        ) from error
    seconds = len(clip.samples) / clip.rate
    if seconds < MIN_SECONDS:
        length = f"{int(seconds * 100) / 100} s"
        if clip.skipped_seconds:
            length += " after its leading silence"
        raise InvalidInput(name, f"must be at least {MIN_SECONDS} s long; this clip is {length}")
    peak = np.abs(clip.samples).max()
    if not np.isfinite(peak):
        raise InvalidInput(name, "is damaged: it has samples that are not finite numbers")
    if peak > UNSCALED_PEAK:
        clip.samples[:] /= peak
    if np.ptp(clip.samples) < 2 * SILENT_PEAK:
        raise InvalidInput(name, f"is silent; it must have speech in its first {MAX_SKIPPED_SECONDS} s")
    return clip


def _read_clip(blocks: Blocks) -> Clip:
    """Decodes no more than it takes to find the start of the speech and the 15 s after it."""
    samples, rate = next(blocks, (np.zeros(0, np.float32), 0))
    if rate not in RATES:
        raise ValueError("no samples at a usable rate")
    max_length = MAX_SECONDS * rate
    max_skipped = MAX_SKIPPED_SECONDS * rate
    start = 0
    for search in itertools.count():
        if search == MAX_SEARCHES:
            start = max_skipped
        samples = _extend_past(start + max_length, samples, blocks, rate)
        file_ended = len(samples) <= start + max_length
        start, found_speech = speech_start(samples, rate)
        has_surplus = len(samples) > start + max_length
        searched_enough = len(samples) > max_skipped + max_length
        if file_ended or searched_enough or (found_speech and has_surplus):
            break
        if not found_speech:
            start = min(len(samples), max_skipped)
    kept = samples[start : start + max_length].copy()
    return Clip(kept, rate, skipped_seconds=start / rate, was_cut=has_surplus)


def _extend_past(length: int, samples: np.ndarray, blocks: Blocks, rate: int) -> np.ndarray:
    """Appends blocks until there are more than `length` samples, the file ends, or its rate changes."""
    parts = [samples]
    count = len(samples)
    while count <= length:
        block, block_rate = next(blocks, (None, None))
        if block is None or block_rate != rate:
            break
        parts.append(block)
        count += len(block)
    return np.concatenate(parts)


def _decode_blocks(data: bytes, name: str) -> Generator[tuple[np.ndarray, int], None, None]:
    with av.open(io.BytesIO(data), "r", options=FFMPEG_OPTIONS, metadata_errors="ignore") as container:
        if not container.streams.audio:
            raise ValueError("no audio stream")
        current_format = None
        bad_packets = work = 0
        for packet in container.demux(container.streams.audio[0]):
            work += SAMPLES_PER_PACKET
            if work > MAX_DECODED_SAMPLES:
                raise InvalidInput(
                    name, "takes too much decoding. Save it in mono or stereo, with no long silence first"
                )
            try:
                frames = packet.decode()
            except av.InvalidDataError:
                bad_packets += 1
                if bad_packets > MAX_BAD_PACKETS:
                    raise
                continue
            for decoded in frames:
                assert isinstance(decoded, av.AudioFrame)
                # A file that was joined from several can change its format half way.
                frame_format = (decoded.format.name, decoded.layout.name, decoded.sample_rate)
                if frame_format != current_format:
                    current_format = frame_format
                    to_float = av.AudioResampler(format="flt")
                for frame in to_float.resample(decoded):
                    channels = frame.to_ndarray().reshape(frame.samples, -1)
                    work += channels.size
                    # NumPy's `mean` is ten times as slow along so short an axis.
                    total = np.einsum("sc->s", channels)
                    yield total / np.float32(channels.shape[1]), frame.sample_rate
