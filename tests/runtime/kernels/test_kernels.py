"""Each kernel equals its plain form in Triton's interpreter: at odd lengths, edges and extremes."""

import numpy as np
import pytest
import torch

from indextts_export.networks.bigvgan import AntiAliasedSnake
from indextts_export.networks.sampler import BeamCandidates, Sampler
from indextts_export.passes.int8_weights import with_int8_weights
from indextts_runtime.kernels import (
    anti_aliased_snake,
    beam_candidates,
    left_padded_attention,
    operators,
    paged_attention,
    projection,
    sampler,
    split_attention,
    tiles,
)
from indextts_runtime.manifest.specs import DROPPED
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
@pytest.mark.parametrize("folds", [False, True])
def test_the_snake(dtype, limit, channels, lengths, folds):
    x = torch.randn(len(lengths), channels, max(lengths)).to(dtype)
    bias, residual = (torch.randn(channels).to(dtype), torch.randn(x.shape)) if folds else (None, None)
    total = x.double() + bias[:, None] + residual if folds else x.double()
    arguments = (*snake_constants(channels), torch.tensor(lengths, dtype=torch.int32))
    expected = operators.anti_aliased_snake(*doubled(total, *arguments))
    for row, length in enumerate(lengths):
        x[row, :, length:] = torch.nan

    actual, *kept = anti_aliased_snake.run(x, *arguments, 1, dtype, bias, residual, folds)

    assert actual.dtype == dtype and error(actual, expected) < limit and len(kept) == folds
    for row, length in enumerate(lengths):
        assert not actual[row, :, length:].any()
        assert all(error(each[row, :, :length], total[row, :, :length]) < 2e-7 for each in kept)


@pytest.mark.parametrize("amplitude", [1e2, 1e4, 1e9])
def test_the_snake_s_series_holds_at_large_angles(amplitude):
    frequency, gain, *_ = snake_constants(3)
    up = torch.eye(7)[3].expand(3, 1, 7).contiguous()  # These filters pass the signal on as it is.
    down = 0.5 * torch.eye(6)[2].expand(3, 1, 6).contiguous()
    x, lengths = torch.rand(1, 3, 1).expand(1, 3, 9).contiguous(), torch.tensor([9], dtype=torch.int32)
    arguments = x, frequency * amplitude, gain, up, up, down, down, lengths
    (actual,) = anti_aliased_snake.run(*arguments, 1, torch.float32, None, None, False)
    if amplitude < 1e6:
        torch.testing.assert_close(actual, operators.anti_aliased_snake(*arguments), rtol=0, atol=2e-6)
    else:  # The angle then has no digit below π, so any square of a sine is right.
        assert (actual >= x).all() and (actual <= x + gain).all()


def in_pages(cache, page_size=16):
    """Scatters [keys and values, batch, heads, positions, head size] over shuffled pages."""
    _, batch, _, positions, _ = cache.shape
    table = torch.randperm(batch * positions // page_size).view(batch, -1)
    pages = cache.transpose(2, 3).reshape(2, table.numel(), page_size, cache.shape[2], -1)
    return pages[:, table.flatten().argsort()].contiguous(), table.int()


@dtypes
@pytest.mark.parametrize(
    "attend",
    [operators.paged_attention, paged_attention.run, split_attention.run],
    ids=["plain", "whole", "split"],
)
@pytest.mark.parametrize(
    ("head_size", "lengths"), [(64, [1]), (64, [2, 16, 17, 128, 129, 130]), (18, [300, 1, 57]), (8, [1200])]
)
def test_a_decode_step_s_attention_on_pages_equals_that_on_slots(dtype, limit, attend, head_size, lengths):
    heads, capacity, lengths = 2, 1200, torch.tensor(lengths, dtype=torch.int32)
    qkv = torch.randn(len(lengths), 1, 3 * heads * head_size).to(dtype)
    cache = torch.randn(2, len(lengths), heads, capacity, head_size).to(dtype)
    span, expected_cache = torch.arange(capacity), cache.double()
    expected = operators.cached_attention(qkv.double(), *expected_cache, lengths, span)
    is_stale = (span >= lengths[:, None])[:, None, :, None]
    pages, table = in_pages(cache.masked_fill(is_stale, torch.nan))

    for _ in range(2):  # A split kernel must leave its counters ready for the next run.
        assert error(attend(qkv, pages[0], pages[1], lengths, span, table), expected) < limit

    after = pages[:, table].flatten(2, 3).transpose(2, 3)
    np.testing.assert_array_equal(after, expected_cache.masked_fill(is_stale, torch.nan))


@pytest.mark.parametrize(("is_int8", "tile_rows"), [(False, 16), (True, 16), (True, 2)])
@pytest.mark.parametrize(
    ("rows", "depth", "width", "has_norm", "gelu"),
    [
        (1, 72, 40, True, False),
        (3, 640, 17, True, True),
        (16, 1100, 16, False, False),
        (17, 64, 8, False, False),
    ],
)
def test_a_projection(monkeypatch, is_int8, tile_rows, rows, depth, width, has_norm, gelu):
    monkeypatch.setattr(tiles, "projection_rows", lambda: tile_rows)
    layer = torch.nn.Linear(depth, width).requires_grad_(False)
    layer = (with_int8_weights(layer, "float16") if is_int8 else layer).half()
    x = torch.randn(rows, 1, depth) + 300 if has_norm else torch.randn(rows, 1, depth).half()
    norm = torch.randn(2, depth).unbind() if has_norm else (None, None)
    residual = None if has_norm else torch.randn(rows, 1, width)
    arguments = x, layer.weight, getattr(layer, "scales", None), layer.bias, *norm, 1e-5, gelu, residual

    actual = projection.run(*arguments, torch.float32)

    assert error(actual, projection.plain(*doubled(*arguments), torch.float64)) < 1e-3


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
    cache, places = torch.stack([key, value])[:, None], (torch.tensor([150]).int(), torch.arange(150))
    expected = operators.cached_attention(*doubled(qkv, *cache, *places))
    pages, table = in_pages(cache, page_size=10)
    for kernel in (paged_attention, split_attention):
        assert error(kernel.run(qkv, pages[0], pages[1], *places, table), expected) < 1e-3


def sampling_inputs(rows, tokens, random):
    def choose(*values, dtype=torch.float32):
        return torch.tensor(random.choice(values, rows), dtype=dtype)

    return {
        "logits": choose(0.01, 1, 4, 300)[:, None] * torch.randn(rows, tokens) + choose(0, 0, -100)[:, None],
        "seen": torch.rand(rows, tokens) < 0.2,
        "repetition_penalty": choose(0.01, 1, 1.3, 10),
        "temperature": choose(0.1, 0.8, 1, 2),
        "top_k": choose(1, 2, 30, 30, 64, 65, tokens, 10 * tokens, dtype=torch.int32),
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


def test_the_sampler_when_the_best_tokens_crowd_into_few_of_its_groups():
    inputs = sampling_inputs(6, 8194, np.random.default_rng(0))
    inputs["logits"], inputs["top_k"][:] = torch.randn(6, 8194), 30
    inputs["logits"][:, ::64] += 9
    allowed = torch.ones(8194, dtype=torch.bool)
    assert sampler.run(allowed, **inputs).tolist() == Sampler(allowed)(**inputs).tolist()


@pytest.mark.parametrize(("tokens", "rows"), [(151, 40), (8194, 6)])
def test_a_beam_s_candidates(tokens, rows):
    inputs = sampling_inputs(rows, tokens, np.random.default_rng(tokens))
    del inputs["draw"]
    inputs |= {"top_k": inputs["top_k"].clamp(max=64), "noise": torch.randn(rows, 64)}
    inputs["logits"] = 3 * torch.randn(rows, tokens) - 100
    allowed = torch.arange(tokens) != 1
    (codes, *ours), (plain_codes, *plain) = (
        beam_candidates.run(allowed, **inputs),
        BeamCandidates(allowed)(**inputs),
    )

    torch.testing.assert_close(ours, plain, rtol=1e-5, atol=1e-4)
    stays = plain[0] > DROPPED / 2
    assert stays[:, :2].all() and not stays.all() and codes[stays].tolist() == plain_codes[stays].tolist()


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
