"""Each kernel equals its plain form in Triton's interpreter: at odd lengths, edges and extremes."""

import numpy as np
import pytest
import torch

from indextts_export.networks.bigvgan import AntiAliasedSnake
from indextts_export.networks.sampler import Sampler
from indextts_runtime.kernels import (
    anti_aliased_snake,
    cached_attention,
    left_padded_attention,
    operators,
    sampler,
    tiles,
)
from testkit.conformance import kit

pytestmark = pytest.mark.heavy
# The interpreter has no bfloat16, as NumPy has none.
dtypes = pytest.mark.parametrize(("dtype", "limit"), [(torch.float32, 2e-6), (torch.float16, 1e-3)])


@pytest.fixture(autouse=True)
def seeded_and_tiled_as_on_a_gpu(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(tiles, "are_large", lambda: False)


def error(actual, expected):
    return kit.error(actual.double().numpy(), expected.numpy())


def doubled(*arguments):
    return [x.double() if torch.is_tensor(x) and x.is_floating_point() else x for x in arguments]


def snake_constants(channels):
    snake = AntiAliasedSnake(channels, log_scale=True).requires_grad_(False)
    for weight in snake.parameters():
        weight.normal_(std=0.4)  # No two taps are alike, so a tap in the wrong place shows.
    return [x.contiguous() for x in snake.constants()]


@pytest.mark.parametrize("samples", [1, 2, 5, 16, 17, 37])
def test_a_padded_row_of_the_plain_snake_equals_that_row_alone(samples):
    x, constants = torch.randn(1, 3, 40), snake_constants(3)
    padded = operators.anti_aliased_snake(x, *constants, torch.tensor([samples]))
    assert error(padded[..., :samples], operators.anti_aliased_snake(x[..., :samples], *constants)) < 1e-6
    assert not padded[..., samples:].any()


@dtypes
@pytest.mark.parametrize(
    ("channels", "lengths"), [(1, [1]), (3, [2, 1]), (5, [16, 15, 3]), (24, [17]), (96, [51, 32])]
)
def test_the_snake(dtype, limit, channels, lengths):
    x = torch.randn(len(lengths), channels, max(lengths)).to(dtype)
    arguments = (*snake_constants(channels), torch.tensor(lengths, dtype=torch.int32))
    expected = operators.anti_aliased_snake(*doubled(x, *arguments))
    for row, length in enumerate(lengths):
        x[row, :, length:] = torch.nan

    actual = anti_aliased_snake.run(x, *arguments, dtype)

    assert actual.dtype == dtype and error(actual, expected) < limit
    assert all(not actual[row, :, length:].any() for row, length in enumerate(lengths))


@dtypes
@pytest.mark.parametrize(
    ("head_size", "lengths"), [(64, [1]), (64, [2, 128, 129, 130]), (18, [300, 1, 57]), (8, [320])]
)
def test_a_decode_step_s_attention(dtype, limit, head_size, lengths):
    heads, capacity, lengths = 2, 320, torch.tensor(lengths, dtype=torch.int32)
    qkv = torch.randn(len(lengths), 1, 3 * heads * head_size).to(dtype)
    cache = torch.randn(2, len(lengths), heads, capacity, head_size).to(dtype)
    span, expected_cache = torch.arange(capacity), cache.double()
    expected = operators.cached_attention(qkv.double(), *expected_cache, lengths, span)
    is_stale = (span >= lengths[:, None])[:, None, :, None]
    cache.masked_fill_(is_stale, torch.nan)

    actual = cached_attention.run(qkv, cache[0], cache[1], lengths, span)

    assert error(actual, expected) < limit
    np.testing.assert_array_equal(cache, expected_cache.masked_fill(is_stale, torch.nan))


@dtypes
@pytest.mark.parametrize(
    ("head_size", "queries", "keys", "padding"),
    [(64, 1, 1, [0]), (64, 65, 129, [0, 128]), (10, 17, 200, [64, 3, 70]), (16, 3, 1100, [1030])],
)
def test_the_flow_s_attention(dtype, limit, head_size, queries, keys, padding):
    heads = 2
    query, key, value = (
        torch.randn(len(padding), n, heads * head_size).to(dtype) for n in (queries, keys, keys)
    )
    visible = torch.arange(keys) >= torch.tensor(padding)[:, None]
    expected = operators.left_padded_attention(*doubled(query, key, value), visible, heads)
    key[~visible] = value[~visible] = torch.nan

    assert error(left_padded_attention.run(query, key, value, visible, heads), expected) < limit


@pytest.mark.parametrize("sign", [1, -1])
def test_attention_holds_scores_of_a_million_of_either_sign(sign):
    # Small whole numbers make every product exact, so only a fault can move the result.
    query, key, value = torch.randint(-2, 3, (3, 1, 150, 64)).half()
    query[..., 0], key[..., 0] = 2048, sign * 4096
    visible = torch.arange(150)[None] >= 70
    expected = operators.left_padded_attention(*doubled(query, key, value), visible, 1)
    assert error(left_padded_attention.run(query, key, value, visible, 1), expected) < 1e-3

    qkv = torch.cat([query, key, value], dim=2)[:, -1:]
    arguments = qkv, key[None], value[None], torch.tensor([150], dtype=torch.int32), torch.arange(150)
    expected = operators.cached_attention(*doubled(*arguments))
    assert error(cached_attention.run(*arguments), expected) < 1e-3


def sampling_inputs(rows, tokens, random):
    def choose(*values, dtype=torch.float32):
        return torch.tensor(random.choice(values, rows), dtype=dtype)

    return {
        "logits": choose(0.01, 1, 4, 300)[:, None] * torch.randn(rows, tokens) + choose(0, 0, -100)[:, None],
        "seen": torch.rand(rows, tokens) < 0.2,
        "repetition_penalty": choose(0.01, 1, 1.3, 10),
        "temperature": choose(0.1, 0.8, 1, 2),
        "top_k": choose(1, 2, 30, 30, tokens, 10 * tokens, dtype=torch.int32),
        "top_p": choose(0, 0.3, 0.8, 0.8, 1),
        "draw": torch.rand(rows),
    }


@pytest.mark.parametrize(("tokens", "rows"), [(3, 20), (151, 60), (2048, 10), (8194, 12)])
def test_the_sampler(tokens, rows):
    inputs = sampling_inputs(rows, tokens, np.random.default_rng(tokens))
    allowed = torch.arange(tokens) != 1
    inputs["logits"][:, 1] = 1e4
    inputs["draw"][0] = 0
    picks = torch.stack([sampler.run(allowed, **inputs), Sampler(allowed)(**inputs)], dim=1).long()

    # A sort puts tokens with the very same logit in any order, so either of those is right.
    for name in ("logits", "seen"):
        ours, plain = inputs[name].gather(1, picks).unbind(1)
        assert ours.tolist() == plain.tolist()


def test_the_sampler_shares_the_draws_among_tied_tokens_and_picks_a_token_whatever_the_logits():
    inputs = {
        name: x[:1].repeat_interleave(8, 0)
        for name, x in sampling_inputs(1, 9, np.random.default_rng(0)).items()
    }
    inputs["seen"][:], inputs["top_k"][:], inputs["top_p"][:] = False, 4, 1
    inputs["draw"] = (torch.arange(8) + 0.5) / 8
    allowed = torch.arange(9) != 0

    assert sampler.run(allowed, **inputs | {"logits": torch.zeros(8, 9)}).tolist() == [1, 1, 2, 2, 3, 3, 4, 4]
    for value in (torch.nan, torch.inf, -torch.inf):
        with np.errstate(invalid="ignore"):
            picks = sampler.run(allowed, **inputs | {"logits": torch.full((8, 9), value)})
        assert ((picks >= 0) & (picks < 9)).all()
