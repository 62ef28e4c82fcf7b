"""The voice cache keeps the clips that were encoded most recently."""

import numpy as np

from indextts_runtime.voices.cache import VoiceCache


def test_the_voice_cache_keeps_recent_clips_within_its_bound():
    encoded = []

    def encode_clip(clip, name):
        encoded.append(clip)
        return {"condition": np.zeros(len(clip) * 100_000, np.uint8)}

    cache = VoiceCache(250_000)
    for clip in [b"a", b"b", b"a", b"c", b"a", b"b", b"big", b"big", b"b"]:
        cache.get(clip, "ref_audio", encode_clip)
    assert encoded == [b"a", b"b", b"c", b"b", b"big", b"big"]
