"""Decodes the audio tracks of a file with FFmpeg, a block at a time and within a bound on the work."""

import io
from collections.abc import Generator

import av
import numpy as np

MAX_TRACKS = 4
MAX_BAD_PACKETS = 8  # A file that is truncated, or that ends with a tag, has a few.
# A small file can hold hours of silence on many channels, or a million empty packets. Decoding stops after
# this many samples, with each packet counted as some more. That covers 75 s of 16 channels at 48 kHz.
MAX_DECODED_SAMPLES = 64_000_000
SAMPLES_PER_PACKET = 1000
FFMPEG_OPTIONS = {
    # Each of these formats is one file. A playlist would make FFmpeg open other files and addresses.
    "format_whitelist": "wav,w64,aiff,caf,au,flac,wv,mp3,aac,ac3,amr,mov,ogg,matroska,asf,avi",
    "protocol_whitelist": "none",
    "max_pixels": "1",  # Otherwise FFmpeg would decode a cover picture, however large.
}
UNDECODABLE = (av.FFmpegError, ValueError, OSError)


class TooMuchWork(Exception):
    """The file has used up its bound."""


class AudioFile:
    """The bytes of a file. `work` counts what has been decoded of all its tracks."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self.work = 0

    def tracks(self) -> list[int]:
        """Returns the positions of the audio tracks, starting with the one that a player would play."""
        with self._open() as container:
            is_default = [
                av.stream.Disposition.default in each.disposition for each in container.streams.audio
            ]
        return sorted(range(len(is_default)), key=lambda track: not is_default[track])[:MAX_TRACKS]

    def blocks(self, track: int) -> Generator[tuple[np.ndarray, int], None, None]:
        """Yields samples of [time, channels], and their rate."""
        with self._open() as container:
            current_format = None
            bad_packets = 0
            for packet in container.demux(container.streams.audio[track]):
                self.work += SAMPLES_PER_PACKET
                if self.work > MAX_DECODED_SAMPLES:
                    raise TooMuchWork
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
                        self.work += channels.size
                        yield channels, frame.sample_rate

    def _open(self) -> av.container.InputContainer:
        return av.open(io.BytesIO(self._data), "r", options=FFMPEG_OPTIONS, metadata_errors="ignore")
