"""Reading a request: its defaults, its ranges, and the limits that come from the checkpoint."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from indextts_client.inputs import speech_inputs
from indextts_export.graphs.limits import GRAPH_LIMITS
from indextts_protocol.table import TABLE
from indextts_runtime.errors import InvalidInput
from indextts_runtime.inputs.params import FlowParams, SamplingParams
from indextts_runtime.inputs.request import Request

NUMBERS = [name for name, entry in TABLE.items() if entry.datatype in ("INT32", "INT64", "FP32")]


def manifest(max_codes=1815, max_tokens=600, steps=25, emotion_text=True, **limits):
    """Has only the parts of a manifest that a request depends on."""
    return SimpleNamespace(
        talker=SimpleNamespace(max_codes=max_codes),
        text=SimpleNamespace(max_tokens=max_tokens),
        s2mel=SimpleNamespace(steps=steps),
        limits=replace(GRAPH_LIMITS, **limits),
        emotion_text=emotion_text,
    )


def read(served=None, **controls):
    return Request.read(speech_inputs("Hello.", controls), served or manifest())


def filled(name, number):
    return [number] * TABLE[name].length if TABLE[name].length > 1 else number


def test_the_defaults_are_the_documented_ones():
    request = read(seed=7)
    assert request.sampling == SamplingParams(0.8, 30, 0.8, 10.0, 1500, 7, 1)
    assert request.flow == FlowParams(1.0, 25, 0.7, 7)
    assert (request.lang, request.text_normalization, request.max_text_tokens_per_segment) == (
        "auto",
        True,
        120,
    )
    assert (request.interval_silence, request.fade_ms, request.first_chunk_ms) == (200, 20, 400)
    assert (request.emo_alpha, request.timeout_seconds) == (1, 0)
    assert not request.use_random and not request.stream_by_segment
    absent = (
        request.speaker,
        request.emotion_clip,
        request.emo_text,
        request.emo_vector,
        request.target_seconds,
    )
    assert set(absent) == {None}


def test_a_request_without_a_seed_draws_one_for_all_stages():
    requests = [read() for _ in range(3)]
    assert all(request.seed == request.sampling.seed == request.flow.seed for request in requests)
    assert len({request.seed for request in requests}) > 1


@pytest.mark.parametrize("name", NUMBERS)
def test_a_number_may_be_at_either_bound_and_not_beyond(name):
    entry = TABLE[name]
    for bound in (entry.low, entry.high):
        assert getattr(read(**{name: filled(name, bound)}), name) == filled(name, bound)
    # No INT32 tensor can hold a number above the type's own maximum.
    outside = [entry.low - 1] if entry.high == 2**31 - 1 else [entry.low - 1, entry.high + 1]
    for number in outside:
        with pytest.raises(InvalidInput, match=f"^{name} must be .*between {entry.low} and {entry.high}"):
            read(**{name: filled(name, number)})


def test_a_string_is_bounded_in_characters():
    assert read(emo_text="喜" * 1000).emo_text == "喜" * 1000
    with pytest.raises(InvalidInput, match="emo_text may have at most 1,000 characters"):
        read(emo_text="a" * 1001)


def test_a_smaller_checkpoint_lowers_the_bounds_and_the_defaults():
    small = manifest(max_codes=700, max_tokens=90, steps=11, max_beams=2, max_duration_factor=1.5)
    request = read(small)
    assert (request.max_mel_tokens, request.max_text_tokens_per_segment, request.diffusion_steps) == (
        700,
        90,
        11,
    )
    bounds = {
        "max_mel_tokens": 700,
        "max_text_tokens_per_segment": 90,
        "num_beams": 2,
        "duration_factor": 1.5,
    }
    for name, high in bounds.items():
        with pytest.raises(InvalidInput, match=f"^{name} must be between .* and {high},"):
            read(small, **{name: high + 1})


def test_a_voice_is_a_clip_or_a_name_but_not_both():
    request = read(ref_audio=b"clip", emo_voice="Ann")
    assert (request.speaker, request.emotion_clip) == (b"clip", "Ann")
    with pytest.raises(InvalidInput, match="emo_voice takes the place of emo_audio"):
        read(emo_audio=b"clip", emo_voice="Ann")


def test_the_emotions_description_can_be_the_text_and_needs_its_model():
    assert read(emo_text=" ").emo_text is None
    assert read(emo_text=" ", use_emo_text=True).emo_text == "Hello."
    assert read(emo_text="Glad", use_emo_text=True).emo_text == "Glad"
    with pytest.raises(InvalidInput, match=r"^use_emo_text needs the Qwen emotion model"):
        read(manifest(emotion_text=False), use_emo_text=True)


@pytest.mark.parametrize(
    "params", [SamplingParams(0.3, 7, 0.9, 1.2, 40, 2**32 - 1, 3), FlowParams(1.1, 9, 0.2, 2**32 - 1)]
)
def test_params_reach_an_inner_model_unchanged(params):
    assert type(params).read(params.tensors(), manifest()) == params
