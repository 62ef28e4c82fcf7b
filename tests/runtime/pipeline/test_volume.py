"""Voices are levelled with one another, and a raised volume neither clips nor clicks."""

import numpy as np
import pytest

from indextts_cli.evaluation.waveform import has_click
from indextts_runtime.pipeline.assembly import Passage
from indextts_runtime.pipeline.response import Chunk
from indextts_runtime.pipeline.volume import with_volume
from testkit.sounds import tone

RATE = 22050
TONE = (tone(1, RATE) / abs(tone(1, RATE)).max()).astype(np.float32)


def chunk(speech, index, voice="", ends=True):
    return Chunk(
        Passage(0, speech, 0), np.zeros(0), [], [{}] * ends, {"index": index, "voice": voice}, {}, 0, False
    )


def test_voices_meet_at_one_level_and_a_whisper_stays_softer():
    turns = [("Ann", 0.5), ("Bob", 0.01), ("ann", 0.05), ("Bob", 0.01)]
    chunks = [chunk(level * TONE, index, voice) for index, (voice, level) in enumerate(turns)]
    levels = [
        20 * np.log10(each.passage.speech.std()) for each in with_volume(iter(chunks), [1, 1, 1, 0.5], True)
    ]
    assert levels == pytest.approx([-23, -23, -40, -29], abs=0.2)


def test_a_raised_volume_is_limited_across_chunks():
    swelling = TONE * np.linspace(0, 0.9, RATE, dtype=np.float32)
    joins = range(2560, RATE, 2560)
    chunks = [chunk(piece, 0, ends=False) for piece in np.split(swelling, joins)]
    audio = np.concatenate([each.passage.speech for each in with_volume(iter(chunks), [4], False)])
    np.testing.assert_allclose(audio[:5000], 4 * swelling[:5000], atol=1e-6)
    assert (abs(audio) >= 1).mean() < 0.001 and not any(has_click(audio, RATE, at) for at in joins)
