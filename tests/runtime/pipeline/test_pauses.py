"""Long pauses are shortened, and nothing else is touched."""

import numpy as np

from indextts_cli.evaluation.waveform import has_click, longest_silence
from indextts_runtime.pipeline.pauses import long_pauses, without

RATE = 22050


def test_no_pause_stays_too_long_and_no_sound_is_lost():
    random = np.random.default_rng(0)
    for _ in range(30):
        seconds = random.uniform(0.05, 1.5, 2 * random.integers(1, 5) + 1)
        levels = np.repeat(np.arange(len(seconds)) % 2 * 0.3 + 0.002, (seconds * RATE).astype(int))
        audio = (levels * np.sin(np.arange(len(levels)) * 0.03)).astype(np.float32)
        longest_ms = int(random.integers(100, 900))
        cuts = long_pauses(audio, longest_ms)
        short = without(audio, cuts)
        assert len(short) == len(audio) - sum(last - first for first, last in cuts)
        np.testing.assert_array_equal(short[abs(short) > 0.01], audio[abs(audio) > 0.01])
        assert longest_silence(short, RATE) <= longest_ms / 1000 + 0.02
        lengths = np.cumsum([0, *(last - first for first, last in cuts)])
        assert not any(
            has_click(10 * short, RATE, first - gone)
            for (first, _), gone in zip(cuts[:-1], lengths, strict=False)
        )


def test_short_pauses_and_mere_silence_stay():
    sound = np.sin(np.arange(RATE, dtype=np.float32))
    assert long_pauses(np.concatenate([sound, 0 * sound[: RATE // 4], sound]), 300) == []
    assert long_pauses(0 * sound, 300) == long_pauses(sound[:0], 300) == []
