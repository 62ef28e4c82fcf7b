"""Turns a mel into a waveform with BigVGAN, in windows that overlap by its receptive field and join exactly.

The torch engine's graph takes each row's length, so any window can be padded to a bucket or a batch. In the
other graphs each of a hundred activations would pay for a mask. There a window is padded only on a side whose
samples are thrown away. A CPU's graph is told how wide the overlap is, and leaves out most of the work on it.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..audio.features import BANDS, MEL_HOP
from ..engines.interface import bucket
from ..hosting.batch_selection import CAPTURED_BATCH_SIZES, MIN_FILL, cut_to_captured_size, select_batch
from ..repository.parts import Repository
from ..tensors import int32

# The window sizes for which CUDA graphs are captured are so many frames apart.
WINDOW_STEP = 64


@dataclass(eq=False)
class VocoderRequest:
    """Asks for the waveform of frames `done` to `end` of a mel. The other frames are context."""

    mel: np.ndarray
    done: int
    end: int
    parts: list[np.ndarray] = field(default_factory=list)
    result: np.ndarray | None = None


class Window(NamedTuple):
    """A window covers a mel from frame `start`, and its sound is right up to frame `valid_end`.

    A negative start means that it is padded in front.
    """

    start: int
    valid_end: int


def captured_windows(max_window: int, too_small: int = 0) -> list[tuple[int, int]]:
    """Lists the batch sizes and frames to capture. The largest comes first, as others reuse its memory."""
    return [
        (batch_size, frames)
        for frames in range(max_window, too_small, -WINDOW_STEP)
        for batch_size in CAPTURED_BATCH_SIZES
        if batch_size * frames <= max_window
    ]


class Vocoder:
    """Vocodes requests a window at a time, in shared batches. It implements `batcher.Stage`."""

    def __init__(self, repository: Repository, max_window: int | None = None) -> None:
        """Loads the vocoder. `max_window` bounds a batch's frames, and defaults to the graph's limit."""
        self._device = repository.device
        self._bigvgan = repository.load("bigvgan")
        self._takes_lengths = "lengths" in repository.manifest.graphs["bigvgan"].inputs
        self._takes_margins = "margins" in repository.manifest.graphs["bigvgan"].inputs
        self._receptive_field = repository.manifest.s2mel.vocoder_reach
        self._max_batch_size = repository.manifest.limits.max_batch_size
        self._max_window = max_window or repository.manifest.limits.max_vocoder_window
        if self._device.is_gpu:
            self._max_window = min(self._max_window, repository.memory_plan.workload.vocoder_frames)
        too_small = 0 if self._takes_lengths else 2 * self._receptive_field
        windows = captured_windows(self._max_window, too_small) if self._bigvgan.replays else []
        self._buckets = sorted({frames for _, frames in windows})
        if repository.captures_at_start:
            self._capture_cuda_graphs(windows)

    def render(self, mel: np.ndarray, first: int = 0, end: int | None = None) -> np.ndarray:
        """Takes one mel through all its windows, with no queue."""
        request = VocoderRequest(mel, first, len(mel) if end is None else end)
        if request.done == request.end:
            return np.zeros(0, np.float32)
        while request.result is None:
            self.step([request])
        return request.result

    def choose(self, waiting: list[VocoderRequest]) -> list[VocoderRequest]:
        batch = select_batch(waiting, self._fits, self._max_batch_size)
        return cut_to_captured_size(batch) if self._bigvgan.replays else batch

    def step(self, batch: list[VocoderRequest]) -> None:
        """Vocodes the next window of each request."""
        size = self._window_size(batch)
        mels = np.zeros((len(batch), size, BANDS), np.float32)
        lengths = np.zeros(len(batch), np.int32)
        windows = []
        for row, request in enumerate(batch):
            window = self._next_window(request, size)
            assert window is not None  # `choose` only makes batches in which every request has one.
            frames = request.mel[max(0, window.start) : window.start + size]
            front_padding = max(0, -window.start)
            mels[row, front_padding : front_padding + len(frames)] = frames
            lengths[row] = len(frames)
            windows.append(window)

        margins = int32(
            min(request.done - window.start for request, window in zip(batch, windows, strict=True)),
            min(window.start + size - window.valid_end for window in windows),
        )
        inputs = {"mel": mels, "lengths": lengths, "margins": margins}
        outputs = self._bigvgan.run(inputs, replay=size in self._buckets, release_memory=True)

        audio = self._device.to_host(outputs["audio"])
        for samples, request, window in zip(audio, batch, windows, strict=True):
            audio_start = window.start + (margins[0] if self._takes_margins else 0)
            first, end = request.done - audio_start, window.valid_end - audio_start
            request.parts.append(samples[first * MEL_HOP : end * MEL_HOP])
            request.done = window.valid_end
            if request.done == request.end:
                request.result = np.concatenate(request.parts)

    def _frames_needed(self, request: VocoderRequest) -> int:
        start = max(0, request.done - self._receptive_field)
        end = min(len(request.mel), request.end + self._receptive_field)
        return min(end - start, self._max_window)

    def _window_size(self, batch: list[VocoderRequest]) -> int:
        """Rounds the longest need up to a bucket, if every request can be padded that far."""
        longest = max(self._frames_needed(request) for request in batch)
        padded = bucket(longest, self._buckets)
        return padded if self._all_have_windows(batch, padded) else longest

    def _all_have_windows(self, batch: list[VocoderRequest], size: int) -> bool:
        return all(self._next_window(request, size) is not None for request in batch)

    def _fits(self, batch: list[VocoderRequest]) -> bool:
        size = self._window_size(batch)
        needs = [self._frames_needed(request) for request in batch]
        return (
            size * len(batch) <= self._max_window
            and min(needs) >= MIN_FILL * max(needs)
            and self._all_have_windows(batch, size)
        )

    def _next_window(self, request: VocoderRequest, size: int) -> Window | None:
        """Places a window of this size on the request's mel, or returns None if that cannot be done.

        A frame sounds right if all within its receptive field is real mel. It also does near an end of the
        mel, if the window ends exactly there, because the network's own padding is then in the right place.
        """
        frames, receptive_field = len(request.mel), self._receptive_field
        start = max(0, request.done - receptive_field)

        # Usually the window simply begins one receptive field before the first frame that is wanted.
        stops_inside_mel = start + size < frames
        wants_mel_end = request.end + receptive_field > frames
        if stops_inside_mel or not wants_mel_end:
            return Window(start, min(request.end, start + size - receptive_field))

        if self._takes_lengths:
            return Window(start, request.end)

        # The last frames need a window that ends with the mel. Any padding is then in front, out of sight.
        wants_mel_start = request.done < receptive_field
        if size <= frames or not wants_mel_start:
            return Window(frames - size, request.end)

        # Both ends are wanted, and padding would spoil one. The last frames wait for a window of their own.
        if frames >= 2 * receptive_field:
            return Window(0, frames - receptive_field)
        return None

    def _capture_cuda_graphs(self, windows: list[tuple[int, int]]) -> None:
        for batch_size, frames in windows:
            mels = np.zeros((batch_size, frames, BANDS), np.float32)
            self._bigvgan.run({"mel": mels, "lengths": np.full(batch_size, frames, np.int32)}, replay=True)
