"""Encodes audio, whole or as it arrives."""

import hashlib
import io
import uuid
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import av
import numpy as np
import soxr

from .filters import NOTHING, Step, Tempo, audio_frames
from .formats import FLAC_STREAM_BLOCK, PCM_CODECS, RAW_MUXERS, AudioFormat
from .labelling import PENDING_ID, append_wav_tag, closing_tone, fill_in_id, with_wav_tag
from .labels import TAG
from .limiter import Limiter, PeakMeter
from .loudness import Leveller, amplified, normalized

BITS_PER_SAMPLE = 4  # This gives the lossy codecs 88 kbit/s at the model's rate.
BLOCK_SECONDS = 10  # Longer audio is worked on in blocks, so that memory does not grow with it.
SPOOL_BYTES = 1 << 20  # A spool moves from memory to a temporary file at this size.
FIRST_LOSSY_ROOM = 10 ** (0.5 / 20)  # A lossy codec's input is limited this far under the ceiling.
STARVED_AAC_KILOBITS = 24  # With so few bits, AAC raises the peaks of speech by up to about 3 dB.
MOST_ENCODINGS = 6
FRAMES_AT_ONCE = 200
DEMUXERS = {"opus": "ogg"}


def encode(samples: np.ndarray, rate: int, audio_format: AudioFormat, tempo: float = 1) -> bytes:
    """Returns a whole file, whose header states its length."""
    file = io.BytesIO()
    encode_into(file, [samples], rate, audio_format, tempo)
    return file.getvalue()


def encode_into(
    file: IO[bytes], parts: Iterable[np.ndarray], rate: int, audio_format: AudioFormat, tempo: float = 1
) -> None:
    """Writes the parts, end to end, as a whole file."""
    with closing(FileEncoder(file, audio_format, rate, tempo)) as encoder:
        for part in parts:
            for block in blocks_of(part, rate):
                encoder.add(block)
        while encoder.finish_some():
            pass


def blocks_of(samples: np.ndarray, rate: int) -> list[np.ndarray]:
    """Cuts audio into the blocks that an encoder should be given. There is at least one."""
    size = BLOCK_SECONDS * rate
    return [samples[start : start + size] for start in range(0, len(samples) or 1, size)]


class FileEncoder:
    """Encodes a whole file, block by block, into an empty file that can seek and be read.

    One gain for the whole is known only at the end, so to be levelled or limited the samples wait in a spool.
    At the end, `content_id` is a digest of the samples, so that the same speech gives the same file.
    """

    def __init__(
        self, file: IO[bytes], audio_format: AudioFormat, sample_rate: int, tempo: float = 1
    ) -> None:
        self._file, self._format = file, audio_format
        self._rate = audio_format.rate_for(sample_rate)
        self._steps = _steps(sample_rate, audio_format, tempo)
        self._muxer = _Muxer(file, audio_format, self._rate, {}, PENDING_ID)
        self._spool = SpooledTemporaryFile(SPOOL_BYTES)  # noqa: SIM115
        self._finishing = self._finish()
        self.spooled_bytes = 0
        self.content_id = ""

    def add(self, samples: np.ndarray, last: bool = False) -> None:
        for step in self._steps:
            samples = step(samples, last)
        if self._format.is_limited:
            self.spooled_bytes += self._spool.write(samples.astype(np.float32).tobytes())
        else:
            self._muxer.write(samples, last)

    def finish_some(self) -> bool:
        """Does a block of the work that remains after the last `add`. Returns False when all is done."""
        return next(self._finishing, False)

    def close(self) -> None:
        self._muxer.abandon()
        self._spool.close()

    def _finish(self) -> Iterator[bool]:
        self.add(NOTHING, last=True)
        if self._format.is_limited:
            yield from self._encode_spool()
        self.content_id = self._muxer.digest.hexdigest()[: len(PENDING_ID)]
        if (label := self._format.label) and self._format.container == "wav":
            append_wav_tag(self._file, label.text(self.content_id))
        elif label and self._format.facts.muxer:
            fill_in_id(self._file, self.content_id)
        self._file.seek(0, io.SEEK_END)

    def _encode_spool(self) -> Iterator[bool]:
        """A lossy codec raises peaks by up to several dB, so its file is heard, and made again if it must."""
        is_heard = self._format.is_lossy and self.spooled_bytes
        limit = self._format.ceiling / (FIRST_LOSSY_ROOM if is_heard else 1)
        for number in range(MOST_ENCODINGS):
            if number:
                self._file.seek(0)
                self._file.truncate()
                self._muxer = _Muxer(self._file, self._format, self._rate, {}, PENDING_ID)
            for block in self._levelled(limit):
                self._muxer.write(block, last=False)
                yield True
            self._muxer.write(NOTHING, last=True)
            excess = (yield from self._decoded_peak()) / self._format.ceiling if is_heard else 1
            if excess <= 1:
                return
            limit /= excess * FIRST_LOSSY_ROOM ** (number + 1)

    def _levelled(self, limit: float) -> Iterator[np.ndarray]:
        if self._format.loudness is None:
            return amplified(self._spooled_blocks(), self._rate, 0, limit)
        return normalized(self._spooled_blocks, self._rate, self._format.loudness, limit)

    def _decoded_peak(self) -> Generator[bool, None, float]:
        meter = PeakMeter(self._format.ceiling)
        self._file.seek(0)
        with av.open(
            self._file, "r", DEMUXERS.get(self._format.container, self._format.container)
        ) as decoded:
            for number, frame in enumerate(decoded.decode(audio=0)):
                meter.add(frame.to_ndarray()[0])
                if number % FRAMES_AT_ONCE == 0:
                    yield True
        meter.add(np.zeros(self._rate, np.float32))
        self._file.seek(0, io.SEEK_END)
        return meter.peak

    def _spooled_blocks(self) -> Iterator[np.ndarray]:
        self._spool.seek(0)
        while data := self._spool.read(BLOCK_SECONDS * self._rate * NOTHING.itemsize):
            yield np.frombuffer(data, np.float32)


class AudioEncoder:
    """Encodes a stream. The bytes from each `add` and then from `finish` make one file with one header.

    Its label comes before its samples are known, so its `content_id` is random.
    """

    def __init__(self, audio_format: AudioFormat, sample_rate: int, tempo: float = 1) -> None:
        self.sample_rate = audio_format.rate_for(sample_rate)
        self._steps = _steps(sample_rate, audio_format, tempo)
        limit = audio_format.ceiling / 10 ** (_stream_room_db(audio_format) / 20)
        if audio_format.loudness is not None:
            self._steps.append(Leveller(self.sample_rate, audio_format.loudness, limit))
        elif audio_format.peak is not None:
            self._steps.append(Limiter(self.sample_rate, limit))
        self._pipe = _Pipe()
        options = {"flush_packets": "1", **audio_format.facts.stream_options}
        self.content_id = uuid.uuid4().hex
        self._muxer = _Muxer(self._pipe, audio_format, self.sample_rate, options, self.content_id)
        if (label := audio_format.label) and label.in_wav_streams and audio_format.container == "wav":
            self._pipe.write(with_wav_tag(self._pipe.take(), label.text(self.content_id)))

    @property
    def seconds(self) -> float:
        """So much audio has reached the codec."""
        return self._muxer.position / self.sample_rate

    def add(self, samples: np.ndarray) -> bytes:
        return self._encode(samples, last=False)

    def finish(self) -> bytes:
        return self._encode(NOTHING, last=True)

    def _encode(self, samples: np.ndarray, last: bool) -> bytes:
        for step in self._steps:
            samples = step(samples, last)
        self._muxer.write(samples, last)
        return self._pipe.take()


def _stream_room_db(audio_format: AudioFormat) -> float:
    """A lossy stream has no second try, so it gets more room than a file. Each dB of it costs loudness."""
    kilobits = audio_format.bit_rate
    if audio_format.facts.codec == "aac" and kilobits and kilobits <= STARVED_AAC_KILOBITS:
        return 4
    return 2 if audio_format.is_lossy else 0


def _steps(rate: int, audio_format: AudioFormat, tempo: float) -> list[Step]:
    steps: list[Step] = [Tempo(tempo, rate)] if tempo != 1 else []
    if (wanted := audio_format.rate_for(rate)) != rate:
        steps.append(soxr.ResampleStream(rate, wanted, 1).resample_chunk)
    if audio_format.label and audio_format.label.tone:
        steps.append(closing_tone(wanted))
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

    def __init__(
        self, file: Any, audio_format: AudioFormat, rate: int, options: dict[str, str], content_id: str
    ) -> None:
        facts = audio_format.facts
        self._encoding = audio_format.sample_encoding
        self._sample_format = {"": "flt", "pcm24": "s32"}.get(self._encoding, "s16")
        self._rate = rate
        self.position = 0
        self.digest = hashlib.sha256()
        # bitexact leaves out FFmpeg's tags, so that a WAV header has the usual 44 bytes.
        options = {"fflags": "+bitexact", **facts.options, **options}
        label = audio_format.label if facts.codec else None  # FFmpeg writes only well-known tags into WAV.
        for name, value in facts.tag_options.items() if label else ():
            options[name] = f"{options.get(name, '')}+{value}" if name == "movflags" else value
        muxer = facts.muxer or RAW_MUXERS[self._encoding]
        self._output = av.open(file, "w", muxer, container_options=options)
        if label:
            self._output.metadata[TAG] = label.text(content_id)
        stream = self._output.add_stream(facts.codec or PCM_CODECS[self._encoding], rate)
        assert isinstance(stream, av.AudioStream)
        self._stream = stream
        self._stream.layout = "mono"
        if self._encoding:
            self._stream.format = self._sample_format
        else:
            self._stream.bit_rate = 1000 * (audio_format.bit_rate or 0) or BITS_PER_SAMPLE * rate
        if facts.codec == "flac" and isinstance(file, _Pipe):
            self._stream.options = {"frame_size": str(FLAC_STREAM_BLOCK)}
        self._output.start_encoding()

    def write(self, samples: np.ndarray, last: bool) -> None:
        quantized = self._quantized(samples)
        self.digest.update(quantized.data)
        for frame in audio_frames(quantized, self._sample_format, self._rate, self.position):
            self._output.mux(self._stream.encode(frame))
        self.position += len(samples)
        if last:
            self._output.mux(self._stream.encode(None))
            self._output.close()

    def abandon(self) -> None:
        """Ends without a whole file. FFmpeg would otherwise write its trailer later, to a closed one."""
        with suppress(av.FFmpegError, OSError):
            self._output.close()

    def _quantized(self, samples: np.ndarray) -> np.ndarray:
        samples = samples.clip(-1, 1)  # Resampling can overshoot.
        if self._sample_format == "s32":
            return (samples * np.float32(2**23 - 1)).astype(np.int32) << 8
        if self._sample_format == "s16":
            return (samples * 32767).astype(np.int16)  # This rounds towards zero, as the official code does.
        return samples.astype(np.float32)
