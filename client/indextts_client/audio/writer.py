"""Encodes audio, whole or as it arrives."""

import io
from typing import Any

import av
import numpy as np

from .filters import NOTHING, Step, Tempo, audio_frames, resampler
from .formats import PCM_CODECS, RAW_MUXERS, AudioFormat
from .loudness import Leveller, normalize

BITS_PER_SAMPLE = 4  # This gives the lossy codecs 88 kbit/s at the model's rate.


def encode(samples: np.ndarray, rate: int, audio_format: AudioFormat, tempo: float = 1) -> bytes:
    """Returns a whole file, whose header states its length."""
    for step in _steps(rate, audio_format, tempo):
        samples = step(samples, True)
    rate = audio_format.rate_for(rate)
    if audio_format.loudness is not None:
        samples = normalize(samples, rate, audio_format.loudness)
    file = io.BytesIO()
    _Muxer(file, audio_format, rate, {}).write(samples, last=True)
    return file.getvalue()


class AudioEncoder:
    """Encodes a stream. The bytes from each `add` and then from `finish` make one file with one header."""

    def __init__(self, audio_format: AudioFormat, sample_rate: int, tempo: float = 1) -> None:
        self.sample_rate = audio_format.rate_for(sample_rate)
        self._steps = _steps(sample_rate, audio_format, tempo)
        if audio_format.loudness is not None:
            self._steps.append(Leveller(self.sample_rate, audio_format.loudness))
        self._pipe = _Pipe()
        options = {"flush_packets": "1", **audio_format.facts.stream_options}
        self._muxer = _Muxer(self._pipe, audio_format, self.sample_rate, options)

    def add(self, samples: np.ndarray) -> bytes:
        return self._encode(samples, last=False)

    def finish(self) -> bytes:
        return self._encode(NOTHING, last=True)

    def _encode(self, samples: np.ndarray, last: bool) -> bytes:
        for step in self._steps:
            samples = step(samples, last)
        self._muxer.write(samples, last)
        return self._pipe.take()


def _steps(rate: int, audio_format: AudioFormat, tempo: float) -> list[Step]:
    steps: list[Step] = [Tempo(tempo, rate)] if tempo != 1 else []
    if (wanted := audio_format.rate_for(rate)) != rate:
        steps.append(resampler(rate, wanted))
    return steps


class _Pipe:
    """An output that cannot seek, so that FFmpeg writes headers that leave the length open."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def write(self, data: bytes) -> int:
        self._parts.append(bytes(data))
        return len(data)

    def take(self) -> bytes:
        parts, self._parts = self._parts, []
        return b"".join(parts)


class _Muxer:
    """Quantises samples, and has FFmpeg encode them into a file."""

    def __init__(self, file: Any, audio_format: AudioFormat, rate: int, options: dict[str, str]) -> None:
        facts = audio_format.facts
        self._encoding = audio_format.sample_encoding
        self._sample_format = {"": "flt", "pcm24": "s32"}.get(self._encoding, "s16")
        self._rate = rate
        self._position = 0
        # bitexact leaves out FFmpeg's tags, so that a WAV header has the usual 44 bytes.
        options = {"fflags": "+bitexact", **facts.options, **options}
        self._output = av.open(
            file, "w", facts.muxer or RAW_MUXERS[self._encoding], container_options=options
        )
        stream = self._output.add_stream(facts.codec or PCM_CODECS[self._encoding], rate)
        assert isinstance(stream, av.AudioStream)
        self._stream = stream
        self._stream.layout = "mono"
        if self._encoding:
            self._stream.format = self._sample_format
        else:
            self._stream.bit_rate = BITS_PER_SAMPLE * rate
        self._output.start_encoding()

    def write(self, samples: np.ndarray, last: bool) -> None:
        for frame in audio_frames(self._quantized(samples), self._sample_format, self._rate, self._position):
            self._output.mux(self._stream.encode(frame))
        self._position += len(samples)
        if last:
            self._output.mux(self._stream.encode(None))
            self._output.close()

    def _quantized(self, samples: np.ndarray) -> np.ndarray:
        samples = samples.clip(-1, 1)  # Resampling can overshoot.
        if self._sample_format == "s32":
            return (samples * np.float32(2**23 - 1)).astype(np.int32) << 8
        if self._sample_format == "s16":
            return (samples * 32767).astype(np.int16)  # This rounds towards zero, as the official code does.
        return samples.astype(np.float32)
