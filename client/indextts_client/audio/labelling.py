"""Does what FFmpeg cannot to label audio: it tags WAV, gives a whole file its id, and makes the tone."""

import io
import struct
from typing import IO

import numpy as np

from .filters import Step
from .labels import TAG

# A whole file's id is a digest of its samples, so this holds its place in a header that is written first.
PENDING_ID = "<the-id-of-the-content-goes-here"
TAG_REACH = 4096  # A file's tag is within so many bytes of one of its ends.
TONE_HERTZ, TONE_LEVEL = 800, 0.15
BEAT_SECONDS, RAMP_SECONDS = 0.07, 0.005
BEATS = "000" + "1011100010100"  # After a pause, this is short-long short-short: AI in Morse code.
OGG_POLYNOMIAL = 0x104C11DB7


def closing_tone(rate: int) -> Step:
    """Returns the step that ends the audio with the tone. There it moves no word's time."""

    def step(samples: np.ndarray, last: bool) -> np.ndarray:
        if not last:
            return samples
        ramp = np.hanning(round(RAMP_SECONDS * rate))
        is_on = np.repeat(list(map(int, BEATS)), round(BEAT_SECONDS * rate))
        envelope = np.convolve(is_on, ramp / ramp.sum(), "same")
        tone = TONE_LEVEL * envelope * np.sin(2 * np.pi * TONE_HERTZ * np.arange(len(envelope)) / rate)
        return np.concatenate([samples, tone.astype(np.float32)])

    return step


def append_wav_tag(file: IO[bytes], text: str) -> None:
    """Puts the tag after the samples, so that the header stays the usual one."""
    file.seek(0, io.SEEK_END)
    file.write(_wav_chunk(text))
    size = min(file.tell() - 8, 0xFFFFFFFF)
    file.seek(4)
    file.write(struct.pack("<I", size))


def with_wav_tag(start: bytes, text: str) -> bytes:
    """Puts the tag ahead of the samples, in the first bytes of a stream."""
    samples_at = start.index(b"data")
    return start[:samples_at] + _wav_chunk(text) + start[samples_at:]


def fill_in_id(file: IO[bytes], content_id: str) -> None:
    """Replaces `PENDING_ID` in a finished file."""
    size = file.seek(0, io.SEEK_END)
    for start in (0, max(0, size - TAG_REACH)):
        file.seek(start)
        part = bytearray(file.read(TAG_REACH))
        if (place := part.rfind(PENDING_ID.encode())) >= 0:
            part[place : place + len(PENDING_ID)] = content_id.encode()
            if part.startswith(b"OggS"):
                _mend_second_ogg_page(part)
            file.seek(start)
            file.write(part)
            return


def _wav_chunk(text: str) -> bytes:
    """An ID3 tag in UTF-16. If a player takes it for samples, all but its few names are near silence."""
    # The text starts at an odd byte, so it is big-endian that makes each letter a sample's low byte.
    frame = b"\x01" + f"\ufeff{TAG}\0\ufeff{text}".encode("utf-16-be")
    # A byte of padding after the frame keeps the chunk's length even.
    frames = b"TXXX" + struct.pack(">IH", len(frame), 0) + frame + b"\0"
    tag = b"ID3\x03\0\0\0\0" + bytes(divmod(len(frames), 128)) + frames
    return b"id3 " + struct.pack("<I", len(tag)) + tag


def _mend_second_ogg_page(data: bytearray) -> None:
    """Computes the checksum of the page that has the comments."""

    def end_of_page(start: int) -> int:
        body = start + 27 + data[start + 26]
        return body + sum(data[start + 27 : body])

    start = end_of_page(0)
    data[start + 22 : start + 26] = bytes(4)
    checksum = 0
    for byte in data[start : end_of_page(start)]:
        checksum ^= byte << 24
        for _ in range(8):
            checksum = (checksum << 1) ^ (OGG_POLYNOMIAL if checksum >> 31 else 0)
    data[start + 22 : start + 26] = struct.pack("<I", checksum)
