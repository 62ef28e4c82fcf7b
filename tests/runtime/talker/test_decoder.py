"""The decoder's cache, with the real engine."""

from dataclasses import replace

import numpy as np
import pytest

from indextts_runtime.engines.kv_cache import open_cache
from indextts_runtime.errors import InvalidInput, Unavailable
from indextts_runtime.settings import Settings
from indextts_runtime.talker.decoder import Decoder
from indextts_runtime.talker.decoder_tensors import prompt_tensors, read_prompt
from testkit.conformance.kit import error
from tests.support.decoding import finish, prompt


@pytest.fixture
def tiny(repository):
    return replace(repository("tiny-2.0"), settings=Settings(max_sequences=3, threads=1))


def test_a_step_writes_one_position_of_its_own_slots_in_place(tiny):
    cache = open_cache(tiny.device, tiny.manifest.graphs["gpt"], 3, 64)
    gpt = cache.bind(tiny.load("gpt"), 1, 2)
    rows = np.random.default_rng(0).standard_normal((2, 1, 72), np.float32)

    outputs = gpt.run({"rows": rows, "lengths": np.int32([4, 9]), "span": np.arange(9, dtype=np.int32)})

    assert set(outputs) == {"logits", "latent"}
    for buffer in cache.view(0, 3).values():
        assert np.argwhere(buffer.any(axis=(1, 3))).tolist() == [[1, 3], [2, 8]]


@pytest.mark.parametrize("seed", range(3))
def test_sequences_are_unaffected_by_any_joining_and_leaving(tiny, seed):
    random, decoder = np.random.default_rng(seed), Decoder(tiny)
    waiting, reports, free = list(range(25)), {}, 3
    while waiting:
        live = [number for number, progress in reports.items() if not progress[-1].finish_reason]
        if free and random.random() < 0.6:
            number = waiting.pop()
            report = decoder.prefill(number, prompt(number))
        elif live and random.random() < 0.1:
            del reports[live[0]]
            report = decoder.release(live[:1])
        else:  # Reports on some only, as when a second caller advances the batch.
            report = decoder.decode(live[random.integers(2) :], random.integers(1, 5))
        free = report.free_slots
        for progress in report.progress:
            reports.setdefault(progress.sequence, []).append(progress)
    together = {number: finish(decoder, number, progress) for number, progress in reports.items()}

    assert len(together) > 10 and decoder.release([]).free_slots == 3
    for number, (codes, latents) in together.items():
        alone = finish(decoder, number, decoder.prefill(number, prompt(number)).progress)
        np.testing.assert_array_equal(codes, alone[0])
        assert not len(codes) or error(latents, alone[1]) < 1e-5


def test_the_longest_text_and_the_most_codes_fit_a_slot(tiny):
    decoder = Decoder(tiny)
    # A reward for repeating keeps the stop code away.
    longest = prompt(0, tokens=602, max_mel_tokens=1815, temperature=0, repetition_penalty=0.01)
    codes, latents = finish(decoder, 0, decoder.prefill(0, longest).progress)
    assert len(codes) == 1815 and np.isfinite(latents).all()


def test_a_full_cache_refuses_a_sequence(tiny):
    decoder = Decoder(tiny)
    for number in range(3):
        decoder.prefill(number, prompt(1, max_mel_tokens=50))
    with pytest.raises(Unavailable):
        decoder.prefill(3, prompt(1))


@pytest.mark.parametrize(
    "bad",
    [
        {"text_ids": np.zeros(603, np.int32)},
        {"text_ids": np.int32([0, 234])},
        {"speaker_latents": np.zeros((33, 72), np.float32)},
        {"emotion": np.full(72, np.nan, np.float32)},
        {"language": np.int32([1])},
    ],
    ids=lambda bad: next(iter(bad)),
)
def test_a_prompt_that_could_harm_the_batch_is_refused(tiny, bad):
    with pytest.raises(InvalidInput, match=next(iter(bad))):
        read_prompt(prompt_tensors(prompt(0)) | bad, tiny.manifest)
