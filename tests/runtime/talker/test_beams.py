"""Beam search, against the recordings and against the official procedure written out plainly."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from indextts_runtime.engines.kv_cache import open_cache
from indextts_runtime.errors import InvalidInput
from indextts_runtime.inputs.params import SamplingParams
from indextts_runtime.settings import Settings
from indextts_runtime.talker.decoder import Decoder
from indextts_runtime.talker.search import Search
from testkit.conformance.kit import TINY, error, load_cases
from tests.support.decoding import finish, prompt

CODES, START, STOP = 151, 149, 150


def official_search(logits_after, sampling, random=None):
    """Keeps a list of ended beams, and goes on until no live beam could enter it. Codes, and why they end."""
    width, beams, ended = sampling.num_beams, [(0.0, [])], []
    for _ in range(sampling.max_mel_tokens):
        totals = np.stack(
            [total + scores_after(logits_after(codes), codes, sampling) for total, codes in beams]
        )
        count = min(2 * width, np.isfinite(totals).sum())
        if sampling.temperature:
            weights = np.exp(totals - totals.max()).ravel()
            drawn = random.choice(weights.size, count, replace=False, p=weights / weights.sum())
        else:
            drawn = np.argsort(-totals, axis=None)[:count]
        ranked = [
            (totals.flat[i], beams[i // CODES][1], i % CODES)
            for i in sorted(drawn, key=lambda i: -totals.flat[i])
        ]
        ended += [(total, codes, "stop") for total, codes, code in ranked[:width] if code == STOP]
        ended = sorted(ended, reverse=True)[:width]
        beams = [(total, [*codes, code]) for total, codes, code in ranked if code != STOP][:width]
        if len(ended) == width and ended[-1][0] >= ranked[0][0]:
            return ended[0][1:]
    return max(ended + [(total, codes, "length") for total, codes in beams])[1:]


def scores_after(logits, codes, sampling):
    scores = logits.astype(np.float64) - np.logaddexp.reduce(logits.astype(np.float64))
    scores[list({1, START, *codes})] *= sampling.repetition_penalty
    scores[START] = -np.inf
    if sampling.temperature:
        scores /= sampling.temperature
        order = np.argsort(-scores)
        weights = np.exp(scores[order[: max(2, sampling.top_k)]])
        scores[order[max(2, np.sum(weights.cumsum() - weights < sampling.top_p * weights.sum())) :]] = -np.inf
    return scores


@pytest.mark.parametrize("name", TINY)
def test_the_recording_matches_alone_and_in_a_batch_with_other_requests(server, name):
    running, cases = server(name), load_cases(name, beams=True)
    assert cases["beams"].inputs["num_beams"] == 3
    cases["beams"].assert_matches(running.speak(**cases["beams"].inputs))

    mixed = [cases["plain"], cases["beams"], cases["stop_token"], cases["beams"]]
    with ThreadPoolExecutor() as pool:
        for case, speech in zip(
            mixed, pool.map(lambda case: running.speak(**case.inputs), mixed), strict=True
        ):
            case.assert_matches(speech)


@pytest.mark.parametrize(
    ("seed", "width", "penalty"), [(0, 2, 10), (1, 3, 1), (2, 4, 10), (3, 4, 0.7), (4, 3, 2)]
)
def test_greedy_beams_equal_a_search_that_reads_every_beam_afresh(repository, seed, width, penalty):
    tiny = replace(repository("tiny-2.0"), settings=Settings(max_sequences=6, threads=1))
    decoder, embed = Decoder(tiny), tiny.load("code_embedder")
    gpt = open_cache(tiny.device, tiny.manifest.graphs["gpt"], 1, 256).bind(tiny.load("gpt"), 0, 1)
    asked = prompt(seed, num_beams=width, temperature=0, repetition_penalty=penalty, max_mel_tokens=25)

    def read(codes):
        spoken = embed.run(
            {"code": np.int32([START, *codes]), "position": np.arange(len(codes) + 1, dtype=np.int32)}
        )
        rows = np.concatenate([decoder.prompt_embeddings(asked)[:, :-1], spoken["rows"][None, :, 0]], axis=1)
        return gpt.run(
            {
                "rows": rows,
                "lengths": np.int32([rows.shape[1]]),
                "span": np.arange(rows.shape[1], dtype=np.int32),
            }
        )

    decoder.prefill(1, prompt(7, max_mel_tokens=4))  # Leaves meanwhile, so a beam moves into its slot.
    progress = decoder.prefill(0, asked).progress
    decoder.prefill(2, prompt(8, max_mel_tokens=9))
    codes, latents = finish(decoder, 0, progress)

    assert (codes.tolist(), progress[-1].finish_reason) == official_search(
        lambda c: read(c)["logits"][0], asked.sampling
    )
    assert error(latents, np.concatenate([read(codes[:i])["latent"] for i in range(len(codes))])) < 1e-5
    assert decoder.release([1, 2]).free_slots == 6


@pytest.mark.parametrize(("top_k", "top_p"), [(30, 1), (30, 0.8), (1, 0.8)])
def test_sampled_beams_follow_the_official_distribution(repository, top_k, top_p):
    tiny, random, runs = repository("tiny-2.5"), np.random.default_rng(0), 600
    candidates = tiny.load("beam_candidates")
    table = np.full((CODES, CODES), -40, np.float32)  # The logits after each code.
    table[:, [*range(2, 20), STOP]] = 0.4 * random.standard_normal((CODES, 19))
    sampling = SamplingParams(top_k=top_k, top_p=top_p, repetition_penalty=1.5, max_mel_tokens=2, num_beams=2)

    def logits_after(codes):
        return table[codes[-1] if codes else START]

    def ours(seed):
        search = Search(replace(sampling, seed=seed), 0, tiny.manifest.talker)
        while not search.finish_reason:
            rows = [search.controls | {"logits": logits_after(b.codes), "seen": b.seen} for b in search.beams]
            inputs = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
            search.select(candidates.run(inputs | {"noise": search.noise()}), [None] * 2)
        return tuple(search.result.codes[:1])

    found = Counter(map(ours, range(runs)))
    expected = Counter(tuple(official_search(logits_after, sampling, random)[0][:1]) for _ in range(runs))
    for outcome in found | expected:  # Four standard deviations of the difference of two counts.
        assert abs(found[outcome] - expected[outcome]) <= 4 * np.sqrt(found[outcome] + expected[outcome])
    assert len(expected) > 3 if top_k > 1 else found == expected


def test_a_seed_repeats_sampled_beams(server):
    request = {"text": "Good day.", "num_beams": 4, "max_mel_tokens": 12, "diffusion_steps": 1}
    first, again, other = (
        server("tiny-2.5").speak(**request, seed=seed).codes.tolist() for seed in (1, 1, 2)
    )
    assert first == again != other


def test_more_beams_than_slots_are_refused(repository):
    decoder = Decoder(replace(repository("tiny-2.0"), settings=Settings(max_sequences=3, threads=1)))
    with pytest.raises(InvalidInput, match="num_beams may be at most 3"):
        decoder.prefill(0, prompt(0, num_beams=4))
