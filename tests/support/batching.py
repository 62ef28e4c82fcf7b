"""Eight unlike requests show that sharing a batch changes no request's result."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from indextts_runtime.hosting.batcher import Batcher, Task
from indextts_runtime.hosting.priority import Priority
from testkit.conformance.kit import clip, error

STEPS = "indextts_decoder_steps_total"
SEQUENCE_STEPS = "indextts_decoder_sequence_steps_total"
SENTENCE = "We walked along the river, and the morning train left the station on time. "
VOICES = [clip(name) for name in ("voice_a", "voice_b", "emotion")]
EIGHT = [
    {
        "text": SENTENCE[: 25 + 7 * i] * (1 + i % 3),
        "ref_audio": VOICES[i % 3],
        "seed": 100 + i,
        "max_mel_tokens": 20 + 9 * i,
        "max_text_tokens_per_segment": 120 if i % 2 else 30,
        "temperature": 0.6 + 0.1 * i,
        "top_k": 5 * i,
        "repetition_penalty": 1 + i,
        "diffusion_steps": 2,
        "duration_factor": 0.5,  # This halves the work of the flow and the vocoder.
    }
    for i in range(8)
]


def run_all(stage, works):
    """Submits all works to a stage at once, and returns their results and the size of each batch."""
    sizes, results = [], {}
    batcher = Batcher(stage, sizes.append)
    for number, work in enumerate(works):
        batcher.submit(
            Task(
                "job",
                Priority(number),
                work,
                lambda outcome, number=number: results.update({number: outcome}),
            )
        )
    while len(batcher):
        batcher.turn()
    return [results[number] for number in range(len(works))], sizes


def assert_same_alone_and_together(running):
    alone = [running.speak(**request) for request in EIGHT]
    steps, sequence_steps = running.metric(STEPS), running.metric(SEQUENCE_STEPS)
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda request: running.speak(**request), EIGHT))

    assert len({len(speech.codes) for speech in alone}) > 4
    for one, other in zip(alone, together, strict=True):
        np.testing.assert_array_equal(other.codes, one.codes)
        assert error(other.audio, one.audio) < 5e-5
    return running.metric(STEPS) - steps, running.metric(SEQUENCE_STEPS) - sequence_steps
