"""A request's `target_seconds` is met to the sample, or refused with the range that is possible."""

import re

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from indextts_runtime.acoustic.timing import fit_to_duration, most_frames, share_frames
from indextts_runtime.errors import InvalidInput
from testkit.conformance.kit import TINY, clip
from testkit.servers import Speech

REQUEST = {
    "text": '<break time="100ms"/>Is the coffee ready?<break time="0.4s"/>Nothing is better. '
    "We walked along the river.",
    "ref_audio": clip("voice_a"),
    "max_text_tokens_per_segment": 18,
    "max_mel_tokens": 14,
    "diffusion_steps": 1,
    "seed": 3,
}


def possible(message):
    return map(float, re.search(r"between (\S+) and (\S+) for", message).groups())


@pytest.mark.parametrize("name", TINY)
def test_target_seconds_is_met_to_the_sample_with_segments_and_pauses(server, name):
    running = server(name)
    natural = running.speak(**REQUEST)
    with pytest.raises(InferenceServerException, match="INVALID_ARGUMENT: target_seconds must be") as refusal:
        running.speak(**REQUEST, target_seconds=60)
    low, high = possible(refusal.value.message())

    for target in (low, round((low + high) / 2, 1), high):
        speech = running.speak(**REQUEST, target_seconds=target)
        edges = [round(s[edge] * 22050) for s in speech.details["segments"] for edge in ("start", "end")]
        assert len(speech.audio) == round(target * 22050) and 0 <= len(speech.audio) - edges[-1] < 256
        assert np.diff([0, *edges])[::2].tolist() == [2205, 8820, 4410]
        assert all(speech.audio[start : start + 50].any() for start in edges[::2])
        assert speech.codes.tolist() == natural.codes.tolist()
    assert speech.details["duration_factor"] == pytest.approx(2, abs=0.02)
    np.testing.assert_array_equal(
        Speech.join(running.stream(**REQUEST, target_seconds=high)).audio, speech.audio
    )
    assert "".join(segment["text"] for segment in speech.details["segments"]) == REQUEST["text"]


def test_any_target_is_met_at_one_pace_or_refused_with_the_true_range():
    random = np.random.default_rng(0)
    for _ in range(500):
        semantic = random.integers(0, random.choice([3, 50, 3000]), random.integers(1, 9)).tolist()
        silence = int(random.integers(0, 50_000))
        with pytest.raises(InvalidInput) as refusal:
            fit_to_duration(semantic, silence, 14_400, 0, 2)
        low, high = possible(str(refusal.value))
        for target in (low, random.uniform(low, high), high):
            frames, padding = fit_to_duration(semantic, silence, target, 0, 2)
            frames = share_frames(frames, semantic, [1] * len(semantic), 2)
            assert 256 * sum(frames) + silence + padding == round(target * 22050) and 0 <= padding < 256
            pace = sum(frames) / max(1, sum(semantic))
            assert all(
                abs(f - s * pace) < 1 and f <= most_frames(s, 2)
                for f, s in zip(frames, semantic, strict=True)
            )
        for target in (low - 0.002, high + 0.002):
            with pytest.raises(InvalidInput):
                fit_to_duration(semantic, silence, target, 0, 2)


def test_directed_rates_keep_their_ratio_until_one_meets_a_limit():
    assert share_frames(516, [100, 100], [1, 0.5], 2) == [172, 344]
    assert share_frames(600, [100, 100], [1, 0.5], 2) == pytest.approx([256, 344], abs=1)
    random = np.random.default_rng(0)
    for _ in range(200):
        semantic, rates = random.integers(1, 3000, 5).tolist(), random.uniform(0.1, 5, 5).tolist()
        for factor in (0.5, random.uniform(0.5, 2), 2):
            frames = share_frames(total := int(sum(semantic) * 1.72 * factor), semantic, rates, 2)
            assert sum(frames) == total
            assert all(0.86 * s - 2 < f <= most_frames(s, 2) for f, s in zip(frames, semantic, strict=True))
