"""With far too small a KV cache, every sequence still gets its result alone, and no memory is lost."""

from dataclasses import replace

import numpy as np
import pytest

from indextts_runtime.engines.kv_cache import KvBuffers
from indextts_runtime.repository import parts
from indextts_runtime.repository.cache_plan import CachePlan
from indextts_runtime.repository.memory_plan import MemoryPlan
from indextts_runtime.talker.cache.paged import PagedCache
from indextts_runtime.talker.decoder import Decoder
from testkit.conformance.kit import error
from tests.support.decoding import finish, prompt
from tests.support.tiers import slow

pytestmark = pytest.mark.heavy
ENDLESS = {"temperature": 0, "repetition_penalty": 0.01}  # A reward for repeating keeps the stop code away.


@pytest.fixture(scope="module")
def alone(repository):
    decoder = Decoder(repository("tiny-2.0"))
    return lambda asked: finish(decoder, 0, decoder.prefill(0, asked).progress)


@pytest.fixture
def cramped(repository, monkeypatch):
    """Gives a decoder whose cache holds `positions`, which is also the longest sequence."""

    def make(engine, slots, positions):
        plan = MemoryPlan(CachePlan(slots, positions, positions), {}, {})
        roomy = repository("tiny-2.0", engine)  # This may export, which must not see the small plan.
        with monkeypatch.context() as patch:
            patch.setattr(parts, "plan_memory", lambda *_: plan)
            return Decoder(replace(roomy))

    return make


@pytest.fixture
def swaps(monkeypatch):
    found, offload = [], KvBuffers._offload
    monkeypatch.setattr(KvBuffers, "_offload", lambda *arguments: found.append(1) or offload(*arguments))
    return found


def assert_same(result, expected):
    np.testing.assert_array_equal(result[0], expected[0])
    assert not len(result[0]) or error(result[1], expected[1]) < 1e-5


def assert_is_empty(decoder, positions):
    assert decoder.release([]).free_slots == decoder.slots and decoder.waiting_slots == 0
    assert not decoder.cache.rows and not decoder._swapping._swapped
    if isinstance(decoder.cache, PagedCache):
        assert sorted(decoder.cache._blocks._free) == list(range(1, positions // 16 + 1))


@pytest.mark.parametrize(
    ("engine", "positions", "seed"),
    [("torch", 256, 0), ("onnxruntime", 512, 0), slow("torch", 320, 1), slow("onnxruntime", 384, 1)],
)
def test_sequences_and_beams_that_come_go_and_wait_get_their_results_alone(
    cramped, alone, swaps, engine, positions, seed
):
    random, decoder = np.random.default_rng(seed), cramped(engine, 8, positions)
    prompts = [
        prompt(
            number,
            int(random.choice([2, 13, 14, 30, 60])),
            num_beams=int(random.choice([1, 1, 1, 2, 3])),
            max_mel_tokens=int(random.integers(1, 70)),
            **(ENDLESS if number % 3 == 0 else {"top_k": int(random.choice([30, 30, 0]))}),
        )
        for number in range(24)
    ]
    waiting, reports, free, most_waiting = list(range(24)), {}, 8, 0
    while live := [number for number in reports if not reports[number][-1].finish_reason] + waiting[:1]:
        begun = [number for number in live if number in reports]
        if waiting and free >= prompts[waiting[0]].sampling.num_beams and random.random() < 0.8:
            report = decoder.prefill(waiting[0], prompts[waiting.pop(0)])
        elif begun and random.random() < 0.06:
            del reports[cancelled := int(random.choice(begun))]
            report = decoder.release([cancelled])
        else:  # The order changes at every call, which is the worst case.
            report = decoder.decode(random.permutation(begun).tolist(), int(random.integers(1, 20)))
        free, most_waiting = report.free_slots, max(most_waiting, decoder.waiting_slots)
        for progress in report.progress:
            reports.setdefault(progress.sequence, []).append(progress)

    assert len(swaps) > 10 and most_waiting > 2 and 12 < len(reports) < 24
    assert_is_empty(decoder, positions)
    for number, progress in reports.items():
        assert_same(finish(decoder, number, progress), alone(prompts[number]))


@pytest.mark.parametrize("engine", ["torch", "onnxruntime"])
@pytest.mark.parametrize("tokens", [2, 60], ids=["as they grow", "from the prompt on"])
def test_beams_that_do_not_fit_together_take_turns(cramped, alone, swaps, engine, tokens):
    decoder = cramped(engine, 4, 128 if engine == "torch" else 192)
    asked = prompt(3, tokens, num_beams=3, max_mel_tokens=90 - tokens, **ENDLESS)
    assert_same(finish(decoder, 0, decoder.prefill(0, asked).progress), alone(asked))
    assert len(swaps) > 6
    assert_is_empty(decoder, 128)


@pytest.mark.parametrize("engine", ["torch", "onnxruntime"])
def test_the_sequence_that_is_named_first_never_waits(cramped, engine):
    decoder = cramped(engine, 4, 256)
    for number in range(4):
        decoder.prefill(number, prompt(number, 20, max_mel_tokens=150, **ENDLESS))
    gained = np.array([[len(x.codes) for x in decoder.decode([3, 0, 1, 2], 8).progress] for _ in range(15)])
    assert (gained[:, 0] >= 8).all() and gained[-1, 1:].tolist() == [0, 0, 0] and gained[0, 1] >= 8
