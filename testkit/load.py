"""Draws a mix of requests, streamed and not, some cancelled and some invalid, and checks each outcome."""

import random
import threading
from dataclasses import dataclass
from functools import cache

import numpy as np
from tritonclient.utils import InferenceServerException

from testkit.conformance.kit import error
from testkit.servers import Speech
from testkit.sounds import noise, wav

WORDS = "the morning train left our river station on time and nothing is better than warm bread"
INVALID = [{"text": "?!"}, {"ref_audio": b"RIFF"}, {"top_p": 2}, {"lang": "klingon"}, {"target_seconds": 999}]
INVALID += [{"emo_voice": "nobody"}, {"emo_vector": [np.nan] * 8}]


@cache
def voice(number):
    return wav(noise(1 + number % 7 / 20, seed=number))


@dataclass
class Call:
    """Describes one request of the mix, and the outcome that it must have."""

    fate: str  # `answered`, `cancelled` or `refused`.
    streams: bool
    inputs: dict
    delay: float = 0  # Before it is cancelled.

    @classmethod
    def draw(cls, seed, voices):
        choose = random.Random(seed)
        fate, streams = (
            choose.choices(["answered", "cancelled", "refused"], [7, 2, 1])[0],
            choose.random() < 0.5,
        )
        sentences = [
            " ".join(choose.sample(WORDS.split(), 4)) + "." for _ in range(choose.choice([1, 1, 1, 2]))
        ]
        inputs = {
            "text": " ".join(sentences),
            "ref_audio": voice(int(voices * choose.random() ** 3)),  # A few are popular, as in life.
            "seed": seed,
            "max_text_tokens_per_segment": 24,
            "max_mel_tokens": 24 if streams and choose.random() < 0.15 else choose.randint(1, 5),
            "first_chunk_ms": 50,
            "diffusion_steps": choose.randint(1, 3),
            "num_beams": choose.choice([1, 1, 1, 1, 3]),
            "cfg_rate": choose.choice([0.7, 0.7, 0]),
        }
        if fate == "cancelled":
            inputs |= {"max_mel_tokens": 30, "diffusion_steps": 20}
        if fate == "refused":
            inputs |= choose.choice(INVALID)
        return cls(fate, streams, inputs, choose.uniform(0, 0.3))

    def make(self, server):
        """Returns the speech, or None if the call was not meant to get any. Any other outcome raises."""
        if self.fate == "cancelled":
            return self._abandon(server)
        try:
            speech = (
                Speech.join(server.stream(**self.inputs)) if self.streams else server.speak(**self.inputs)
            )
        except InferenceServerException as failure:
            if self.fate == "refused" and failure.message().startswith("INVALID_ARGUMENT: "):
                return None
            raise
        assert self.fate == "answered" and np.isfinite(speech.audio).all()
        return speech

    def _abandon(self, server):
        answered = threading.Event()
        with server.client() as client:
            if self.streams:
                client.start_stream(lambda result, error: answered.set())
                client.async_stream_infer("tts_stream", server.tensors("tts_stream", self.inputs))
                answered.wait(self.delay)
                client.stop_stream(cancel_requests=True)
            else:
                call = client.async_infer(
                    "tts", server.tensors("tts", self.inputs), lambda result, error: answered.set()
                )
                answered.wait(self.delay)
                call.cancel()


def assert_same(speech, alone):
    assert (speech is None) == (alone is None)
    if speech:
        assert speech.codes.tolist() == alone.codes.tolist()
        assert speech.details["segments"] == alone.details["segments"]
        assert not alone.audio.any() or error(speech.audio, alone.audio) < 5e-5
