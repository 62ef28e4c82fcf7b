"""Has the `aligner` model listen to a segment, and reads from its answer the words' times and any faults."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from indextts_protocol.speech import Transcript

from ..aligner.faults import Verdict, judge
from ..aligner.timing import find_sound
from ..audio.features import SAMPLE_RATE
from ..tensors import Tensors, read_strings, strings
from ..text.segment.words import plain_words, split_words
from .context import RequestContext


@dataclass(frozen=True)
class Alignment:
    """Holds the aligner's outputs for one segment's audio."""

    transcript: Transcript
    outputs: Tensors

    def words(self, segment_start: float) -> list[dict[str, Any]]:
        """Returns the entries of `details.words`."""
        times = (segment_start + self.outputs["times"].astype(float)).tolist()
        words = self.transcript.timed_words(times, self.outputs["confidence"].tolist())
        return list(map(asdict, words))

    def verdict(self, audio: np.ndarray) -> Verdict:
        words, is_plain = read_strings(self.outputs, "words"), plain_words(self.transcript)
        has_sound = find_sound(audio, SAMPLE_RATE)
        return judge(words, self.outputs["times"], self.outputs["confidence"], is_plain, has_sound)


def align(context: RequestContext, transcript: Transcript, language: str, audio: np.ndarray) -> Alignment:
    words = [word.text for word in split_words(transcript.text)]
    if not len(audio) or not words:
        nothing = np.zeros((len(words), 2), np.float32)
        outputs = {"times": nothing, "confidence": nothing[:, 0], "words": strings(*words)}
        return Alignment(transcript, outputs)
    inputs = {"audio": audio, "text": strings(transcript.text), "lang": strings(language)}
    return Alignment(transcript, context.call("aligner", inputs | context.priority(0)))
