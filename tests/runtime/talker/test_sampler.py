"""The exported sampler, against the definitions written out in float64."""

import numpy as np
import pytest

CODES, START, STOP = 151, 149, 150
DRAWS = 4000


@pytest.fixture(scope="module")
def sample(repository):
    sampler = repository("tiny-2.5").load("sampler")

    def run(logits, seen, draws, penalty=1, temperature=1, top_k=CODES, top_p=1):
        controls = {"repetition_penalty": penalty, "temperature": temperature, "top_p": top_p}
        inputs = {name: np.full(len(draws), value, np.float32) for name, value in controls.items()}
        inputs["top_k"], inputs["draw"] = np.full(len(draws), top_k, np.int32), np.float32(draws)
        inputs["logits"], inputs["seen"] = (np.tile(x, (len(draws), 1)) for x in (np.float32(logits), seen))
        return sampler.run(inputs)["code"]

    return run


def distribution(logits, seen, penalty, temperature, top_k, top_p):
    scores = {}
    for code, logit in enumerate(logits):
        if code != START:
            scores[code] = (logit / penalty if logit > 0 else logit * penalty) if seen[code] else logit
    best = sorted(scores, key=scores.get, reverse=True)[:top_k]
    weights = np.exp([(scores[code] - scores[best[0]]) / temperature for code in best])
    result = np.zeros(CODES)
    for code, probability in zip(best, weights / weights.sum(), strict=True):
        result[code] = probability
        if result.sum() >= top_p:
            break
    return result / result.sum()


@pytest.mark.parametrize("seed", range(20))
def test_draws_follow_the_distribution(sample, seed):
    random = np.random.default_rng(seed)
    logits, seen = 2 * random.standard_normal(CODES), random.random(CODES) < 0.3
    logits[START] = 10
    controls = [
        random.choice(values) for values in ([1, 1.3, 10], [0.3, 0.8, 2], [1, 5, 30, 999], [0, 0.5, 0.8, 1])
    ]

    # Evenly spaced draws give each code its probability to within one draw.
    codes = sample(logits, seen, (np.arange(DRAWS) + 0.5) / DRAWS, *controls)

    expected = distribution(logits, seen, *controls)
    np.testing.assert_allclose(np.bincount(codes, minlength=CODES) / DRAWS, expected, atol=1.5 / DRAWS)
    assert expected[codes].all()


def test_the_extreme_draws_stay_among_the_candidates(sample):
    logits = np.arange(CODES) / 100
    assert sample(logits, np.zeros(CODES, bool), [0, 1], top_k=3).tolist() == [STOP, 147]
    assert sample(logits, np.zeros(CODES, bool), [0, 1]).tolist() == [STOP, 0]
