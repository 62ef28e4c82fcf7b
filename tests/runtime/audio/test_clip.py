"""Reference clips are decoded from any usual file, and turned into the encoders' features."""

import numpy as np
import pytest

from indextts_runtime.audio.clip import clip_features
from indextts_runtime.audio.decode import decode
from indextts_runtime.audio.features import encoder_inputs
from indextts_runtime.errors import InvalidInput
from testkit.sounds import encode, noise, tone, wav


@pytest.mark.parametrize(
    ("rate", "container", "codec"),
    [
        (8000, "wav", "pcm_mulaw"),
        (16000, "wav", "pcm_u8"),
        (48000, "wav", "pcm_s24le"),
        (96000, "wav", "pcm_f32le"),
        (44100, "flac", "flac"),
        (44100, "mp3", "libmp3lame"),
        (44100, "ipod", "aac"),
        (48000, "ogg", "libopus"),
        (48000, "webm", "libopus"),
    ],
)
def test_any_usual_file_gives_the_same_sound(rate, container, codec):
    expected = clip_features(wav(tone(2, 22050)), "ref_audio")[0]["prompt_mel"]
    mel = clip_features(encode(tone(2, rate), rate, container, codec), "ref_audio")[0]["prompt_mel"]

    assert abs(len(mel) - len(expected)) <= 4
    band = expected[80].argmax()
    assert mel[80].argmax() == band
    assert mel[80, band] == pytest.approx(expected[80, band], abs=0.1)


def test_channels_are_averaged():
    right = tone(1, 44100)
    clip = decode(wav(np.stack([0 * right, right], axis=1), 44100), "ref_audio")
    np.testing.assert_allclose(clip.samples, right / 2, atol=1e-4)


def test_an_emotion_clip_at_16_khz_is_not_resampled():
    data = wav(noise(1, 16000), 16000)
    expected = encoder_inputs(decode(data, "clip").samples)["w2v_input"]
    np.testing.assert_array_equal(clip_features(data, "emo_audio")[0]["w2v_input"], expected)


def test_a_playlist_is_not_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "voice.wav").write_bytes(wav(noise(2)))
    with pytest.raises(InvalidInput, match="cannot be decoded"):
        decode(b"ffconcat version 1.0\nfile voice.wav\n", "ref_audio")


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_samples_that_are_not_numbers_are_refused(value):
    samples = tone(2, 22050)
    samples[100] = value
    with pytest.raises(InvalidInput, match="ref_audio is damaged"):
        decode(encode(samples, 22050, "wav", "pcm_f32le"), "ref_audio")
