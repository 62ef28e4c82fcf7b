"""Aligns the speech of many requests with their words, one window at a time, in shared batches."""

import math
from dataclasses import dataclass

import numpy as np

from ..audio.features import ENCODER_RATE, SAMPLE_RATE, whisper_features
from ..audio.resample import resample
from ..hosting.batch_selection import select_batch
from ..manifest.specs import MAX
from ..repository.parts import OptionalPart
from ..tensors import Tensors, strings
from ..text.segment.words import SpokenWord, split_words
from .layout import FRAME_STEP, FRAMES_PER_SECOND, GRAPH, PROMPT_TOKENS, VOCABULARY
from .script import ROOM, Script, Vocabulary, count_fitting
from .timing import HEARD, find_sound, warp, without_pauses

FRAME_SAMPLES = ENCODER_RATE // FRAMES_PER_SECOND
LAG_FRAMES = 1  # Whisper turns to a letter so much before it is said.
TRAILING_FRAMES = FRAMES_PER_SECOND  # Whisper needs some silence to see that the speech has ended.
LONGEST_WINDOW = 17 * FRAMES_PER_SECOND  # Its times are less exact in a longer one.
SHORTEST_WINDOW = 8 * FRAMES_PER_SECOND
# A window that ends within the speech gets this much more than its share of the words, as pace varies.
SPARE_WORDS = 1.4
# The words in this last part of such a window are left to the next, which hears them with what follows.
OVERLAP = 0.2


@dataclass(frozen=True)
class Window:
    """Holds the graph's inputs for a stretch of audio, of which `frames` are not padding."""

    mel: np.ndarray
    script: Script
    frames: int
    is_last: bool


class Alignment:
    """Moves through one call's audio, and settles some words with each window."""

    def __init__(
        self, vocabulary: Vocabulary, bands: int, audio: np.ndarray, text: str, language: str
    ) -> None:
        self._vocabulary, self._bands = vocabulary, bands
        self._prompt = vocabulary.prompt(language)
        self._words: list[SpokenWord] = split_words(text)
        self._spellings = [vocabulary.spell(word, text) for word in self._words]
        self._samples = resample(audio, SAMPLE_RATE, ENCODER_RATE)
        self._frames = max(1, len(self._samples) // FRAME_SAMPLES)
        self._first_frame = 0
        self._edges: list[np.ndarray] = []  # Each settled word has its first frame and its end.
        self._confidences: list[float] = []
        self.window = self._next_window()
        self.result: Tensors | None = None

    def take(self, scores: np.ndarray, attention: np.ndarray) -> None:
        """Takes the graph's outputs for the window, and moves on to the next or to the result."""
        script, frames = self.window.script, self.window.frames
        confidences = [math.exp(scores[rows].min()) for rows in script.token_rows]
        is_heard = np.repeat(np.array(confidences) >= HEARD, np.diff(script.letter_rows).ravel())
        edges = warp(attention[PROMPT_TOKENS - 1 : len(script.letters), :frames], np.append(is_heard, False))
        edges = np.minimum(edges + LAG_FRAMES * (edges > 0), frames)[script.letter_rows]
        settled, passed = (len(edges), frames) if self.window.is_last else _cut(edges, frames)
        self._edges += list(self._first_frame + edges[:settled])
        self._confidences += confidences[:settled]
        self._first_frame += passed
        if self.window.is_last or len(self._edges) == len(self._words):
            self.result = self._outputs()
        else:
            self.window = self._next_window()

    def _next_window(self) -> Window:
        words = self._spellings[len(self._edges) :]
        frames = left = self._frames - self._first_frame
        count = count_fitting(words)
        if left > LONGEST_WINDOW or (count < len(words) and left > SHORTEST_WINDOW):
            letters_per_frame = SPARE_WORDS * sum(len(word.letters) for word in words) / left
            frames = int(np.clip(ROOM / letters_per_frame, SHORTEST_WINDOW, LONGEST_WINDOW))
            count = count_fitting(words, letters_per_frame * frames)
        samples = self._samples[self._first_frame * FRAME_SAMPLES :][: frames * FRAME_SAMPLES]
        padded_frames = math.ceil((frames + TRAILING_FRAMES) / FRAME_STEP) * FRAME_STEP
        padded = np.pad(samples, (0, padded_frames * FRAME_SAMPLES - len(samples)))
        mel = whisper_features(padded, self._bands)
        return Window(mel, self._vocabulary.script(self._prompt, words[:count]), frames, frames >= left)

    def _outputs(self) -> Tensors:
        """Returns the words' times. One with no audio left stands last, with no length or confidence."""
        unheard = len(self._words) - len(self._edges)
        edges = np.pad(self._edges, ((0, unheard), (0, 0)), constant_values=self._frames)
        times = np.minimum(edges / FRAMES_PER_SECOND, len(self._samples) / ENCODER_RATE)
        return {
            "words": strings(*(word.text for word in self._words)),
            "times": without_pauses(times, find_sound(self._samples)).astype(np.float32),
            "confidence": np.minimum(np.pad(self._confidences, (0, unheard)), 1).astype(np.float32),
        }


def _cut(edges: np.ndarray, frames: int) -> tuple[int, int]:
    """Returns how many words a window settles, and the frame at which the next window starts."""
    latest = int((1 - OVERLAP) * frames)
    settled = int(np.searchsorted(edges[:, 1], latest, side="right"))
    # Where the words stop early, what follows is no speech of theirs, and half of the window is passed over.
    return settled, max(int(edges[settled - 1, 1]) if settled else 0, frames // 2)


class Listener:
    """Runs Whisper on the waiting windows. It implements `batcher.Stage`."""

    def __init__(self, part: OptionalPart) -> None:
        self._device = part.device
        self._whisper = part.load(GRAPH)
        self._vocabulary = Vocabulary(part.root / VOCABULARY)
        self._bands = part.manifest.sizes["bands"]
        self._max_batch = part.spec(GRAPH).limits[0]["requests"][MAX]
        # This warm-up keeps the first request from paying for the first run.
        self.step([self.prepare(np.zeros(SAMPLE_RATE, np.float32), "ready", "en")])

    def prepare(self, audio: np.ndarray, text: str, language: str) -> Alignment:
        return Alignment(self._vocabulary, self._bands, audio, text, language)

    def choose(self, waiting: list[Alignment]) -> list[Alignment]:
        return select_batch(
            waiting, lambda rows: len({len(each.window.mel) for each in rows}) == 1, self._max_batch
        )

    def step(self, batch: list[Alignment]) -> None:
        outputs = self._whisper.run(graph_inputs([each.window for each in batch]))
        scores, attention = (self._device.to_host(outputs[name]) for name in ("scores", "attention"))
        for row, alignment in enumerate(batch):
            alignment.take(scores[row], attention[row])


def graph_inputs(windows: list[Window]) -> Tensors:
    """Pads the tokens at their ends, where causal attention keeps the padding from mattering."""
    inputs = {"mel": np.stack([window.mel for window in windows])}
    for name in ("tokens", "accepted", "letters"):
        rows = [getattr(window.script, name) for window in windows]
        inputs[name] = np.zeros((len(rows), max(map(len, rows)), *rows[0].shape[1:]), np.int32)
        for padded, row in zip(inputs[name], rows, strict=True):
            padded[: len(row)] = row
    return inputs
