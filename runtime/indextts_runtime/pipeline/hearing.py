"""Has the `aligner` model listen to a segment, and reads from its answer the words' times and any faults."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..aligner.faults import Verdict, judge
from ..aligner.timing import find_sound
from ..audio.features import SAMPLE_RATE
from ..tensors import Tensors, read_strings, strings
from ..text.segment.words import Transcript, split_words
from .context import RequestContext


@dataclass(frozen=True)
class Hearing:
    """Holds the aligner's outputs for one segment's audio."""

    transcript: Transcript
    outputs: Tensors

    def words(self, text: str, segment_start: float) -> list[dict[str, Any]]:
        """Returns the entries of `details.words`. `text` is the request's."""
        times, confidence = segment_start + self.outputs["times"].astype(float), self.outputs["confidence"]
        return [
            {
                "text": text[word.start : word.end],
                "start": round(times[word.first_spoken, 0], 3),
                "end": round(times[word.last_spoken, 1], 3),
                "text_start": word.start,
                "text_end": word.end,
                "confidence": round(float(confidence[word.first_spoken : word.last_spoken + 1].mean()), 3),
            }
            for word in self.transcript.words
        ]

    def verdict(self, audio: np.ndarray) -> Verdict:
        words, is_plain = read_strings(self.outputs, "words"), self.transcript.plain_words()
        has_sound = find_sound(audio, SAMPLE_RATE)
        return judge(words, self.outputs["times"], self.outputs["confidence"], is_plain, has_sound)


def hear(context: RequestContext, transcript: Transcript, language: str, audio: np.ndarray) -> Hearing:
    words = [word.text for word in split_words(transcript.text)]
    if not len(audio) or not words:
        nothing = np.zeros((len(words), 2), np.float32)
        outputs = {"times": nothing, "confidence": nothing[:, 0], "words": strings(*words)}
        return Hearing(transcript, outputs)
    inputs = {"audio": audio, "text": strings(transcript.text), "lang": strings(language)}
    return Hearing(transcript, context.call("aligner", inputs | context.priority(0)))
