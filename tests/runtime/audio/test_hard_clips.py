"""Clips as people make them are accepted: every audio line of the hard inputs, and others like them."""

import io
import json
import tracemalloc
from functools import cache
from unittest import mock

import av
import numpy as np
import pytest
import soxr
from tritonclient.utils import InferenceServerException

from indextts_runtime.audio.clip import clip_features
from indextts_runtime.audio.decode import decode
from indextts_runtime.audio.silence import speech_start
from indextts_runtime.errors import InvalidInput
from testkit.conformance.kit import clip, error
from testkit.paths import CHECKOUT, DATA
from testkit.sounds import encode, noise, tone, wav
from tests.support.tiers import slow

LINES = map(json.loads, (DATA / "hard-inputs/hard-inputs.jsonl").read_bytes().splitlines())
HARD = [line for line in LINES if "audio" in line]
SAMPLE = CHECKOUT / "model_repository/tts/1/default_voice.wav"
FIXED = {"text": "Hi.", "seed": 7, "max_mel_tokens": 4, "diffusion_steps": 1}


@cache
def speech(rate):
    sample = decode(SAMPLE.read_bytes(), "sample")
    return 0.9 * soxr.resample(sample.samples, sample.rate, rate)[: 6 * rate]


def mp3_with_a_cover():
    file = io.BytesIO()
    with av.open(file, "w", format="mp3") as output:
        output.metadata["title"] = "Voice"
        sound = output.add_stream(
            "libmp3lame", rate=44100, layout="mono", options={"flags": "+qscale", "global_quality": "472"}
        )
        cover = output.add_stream("png", width=64, height=64, pix_fmt="rgb24")
        output.mux(
            [*cover.encode(av.VideoFrame.from_ndarray(np.zeros((64, 64, 3), np.uint8))), *cover.encode(None)]
        )
        frame = av.AudioFrame.from_ndarray(speech(44100)[None], format="flt", layout="mono")
        frame.sample_rate = 44100
        output.mux([*sound.encode(frame), *sound.encode(None)])
    assert b"APIC" in file.getvalue() and b"Xing" in file.getvalue()
    return file.getvalue()


def m4a_with_its_index_last():
    data = encode(speech(44100), 44100, "ipod", "aac")
    assert data.index(b"moov") > data.index(b"mdat")
    return data


def webm_from_a_browser():
    data = encode(speech(48000), 48000, "webm", "libopus", live="1")
    assert av.open(io.BytesIO(data)).duration is None
    return data


def extensible_24_bit():
    data = encode(speech(48000), 48000, "wav", "pcm_s24le")
    assert data[20:22] == b"\xfe\xff"
    return data


def ten_minutes():
    """MP3 frames can simply be joined."""
    return (
        encode(speech(44100), 44100, "mp3", "libmp3lame", bit_rate=64_000, write_xing="0", id3v2_version="0")
        * 100
    )


def heard_as_the_speech(data, gain=1, least=0.97):
    read = decode(data, "ref_audio")
    expected = speech(read.rate)
    lag = np.correlate(
        read.samples[: read.rate // 2 + 2000], expected[: read.rate // 2]
    ).argmax()  # An encoder's delay.
    heard = read.samples[lag : lag + 5 * read.rate]
    assert np.corrcoef(heard, expected[: len(heard)])[0, 1] > least
    assert heard.std() == pytest.approx(gain * expected[: len(heard)].std(), rel=0.1)
    assert len(read.samples) / read.rate == pytest.approx(6, abs=0.1) and read.warnings("clip") == []
    return data


def refused(running, data, message):
    encoded = running.metric("indextts_voice_cache_lookups_total", result="miss")
    with pytest.raises(InferenceServerException, match=f"INVALID_ARGUMENT: ref_audio {message}"):
        running.speak(**FIXED, ref_audio=data)
    assert running.metric("indextts_voice_cache_lookups_total", result="miss") == encoded


@pytest.mark.parametrize("line", HARD, ids=lambda line: line["kind"])
def test_a_hard_clip(server, line):
    running, usable, warnings = server("tiny-2.5"), clip("voice_a"), []
    match line["kind"], line["audio"]:
        case "channels", _:
            usable = heard_as_the_speech(
                wav(np.stack([0 * speech(44100), speech(44100)], axis=1), 44100), gain=0.5
            )
        case "sample-rate", _:
            usable = heard_as_the_speech(encode(speech(8000), 8000, "wav", "pcm_mulaw"))
        case "sample-format", _:
            usable = heard_as_the_speech(extensible_24_bit())
            mels = (
                clip_features(data, "ref_audio")[0]["prompt_mel"]
                for data in (usable, wav(speech(48000), 48000))
            )
            assert error(*map(np.exp, mels)) < 1e-3
        case "container", kind:
            makers = {"MP3": mp3_with_a_cover, "m4a": m4a_with_its_index_last, "WebM": webm_from_a_browser}
            usable = heard_as_the_speech(next(make for word, make in makers.items() if word in kind)())
        case "too-short", _:
            refused(
                running, wav(speech(16000)[:3200], 16000), "must be at least 1 s long; this clip is 0.2 s"
            )
        case "silence", _:
            refused(running, wav(np.zeros(5 * 22050)), "is silent")
        case "damaged", _:
            refused(running, clip("voice_a")[:30], "cannot be decoded")
        case "leading-silence", _:
            usable = wav(np.concatenate([np.zeros(16 * 22050), speech(22050)]))
            np.testing.assert_allclose(decode(usable, "clip").samples[-6 * 22050 :], speech(22050), atol=1e-4)
            warnings = ["15.8 s of silence at the start of ref_audio were skipped"]
        case "too-long", _:
            usable, warnings = ten_minutes(), ["only the first 15 s of ref_audio were used"]
            tracemalloc.start()
            assert len(decode(usable, "clip").samples) == 15 * 44100
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            assert peak < 60 * 44100 * 4
        case "same-name", _:
            for name in ("voice_a", "voice_b"):
                running.voices("register", name="voice.wav", audio=clip(name))
                named, direct = (
                    running.speak(**FIXED, voice="voice.wav"),
                    running.speak(**FIXED, ref_audio=clip(name)),
                )
                np.testing.assert_array_equal(named.audio, direct.audio)
        case unknown:
            pytest.fail(f"no check for {unknown}")
    spoken = running.speak(**FIXED, ref_audio=usable)
    assert np.isfinite(spoken.audio).all() and spoken.audio.any()
    assert [warning for warning in spoken.details["warnings"] if "ref_audio" in warning] == warnings


@pytest.mark.parametrize(
    ("seconds", "hiss", "gain", "click"),
    [
        (3, 0, 1, 0),
        (14.9, 0.003, 1, 0),
        (16, 0.003, 1, 1),
        (40, 0, 0.01, 0),
        (59, 0.001, 1, 0),
        (5, 0.02, 1, 0),
    ],
)
def test_a_long_silence_is_skipped_whatever_its_hiss_and_the_level_of_the_speech(seconds, hiss, gain, click):
    silence = hiss * noise(seconds, 16000)
    silence[800:1000] += click * noise(1, 200)
    read = decode(wav(np.concatenate([silence, *[gain * speech(16000)] * 3]), 16000), "clip")
    assert seconds - 0.4 < read.skipped_seconds < seconds - 0.1
    assert len(read.samples) == 15 * 16000 and read.was_cut


def test_a_short_silence_and_a_quiet_clip_stay_as_they_are():
    samples = np.concatenate([np.zeros(24000), 0.005 * speech(16000)])
    np.testing.assert_allclose(decode(wav(samples, 16000), "clip").samples, samples, atol=4e-5)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (np.full(40_000, 0.3), "is silent"),
        (np.concatenate([np.zeros(8000 * 100), tone(3, 8000)]), "speech in its first 60 s"),
        (np.concatenate([np.zeros(8000 * 5), tone(0.3, 8000)]), "after its leading silence"),
    ],
    ids=["offset", "late", "short"],
)
def test_a_clip_without_enough_speech_is_refused(samples, message):
    with pytest.raises(InvalidInput, match=message):
        decode(wav(samples, 8000), "clip")


def test_unusual_but_honest_files_are_read():
    tagged = encode(tone(2, 44100), 44100, "mp3", "libmp3lame") + b"APETAGEX" + bytes(500)
    assert len(decode(tagged, "clip").samples) == pytest.approx(88200, abs=2400)
    unscaled = decode(encode(30_000 * tone(2, 16000), 16000, "wav", "pcm_f32le"), "clip")
    np.testing.assert_allclose(unscaled.samples, 2 * tone(2, 16000), atol=1e-3)
    six_channels = decode(wav(tone(2, 16000)[:, None].repeat(6, axis=1), 16000), "clip")
    np.testing.assert_allclose(six_channels.samples, tone(2, 16000), atol=1e-4)
    for codec in ("pcm_u8", "pcm_s32le", "pcm_f64le", "pcm_alaw"):
        np.testing.assert_allclose(
            decode(encode(tone(2, 11025), 11025, "wav", codec), "clip").samples, tone(2, 11025), atol=0.02
        )


def test_a_clip_over_25_mb_is_refused(server):
    refused(server("tiny-2.5"), wav(noise(15)) + bytes(25_000_000), "may be at most 25 MB")


def test_no_byte_string_crashes_or_hangs_the_reader(rounds=300):
    random = np.random.default_rng(0)
    kinds = [
        ("wav", "pcm_s16le"),
        ("wav", "pcm_f32le"),
        ("flac", "flac"),
        ("mp3", "libmp3lame"),
        ("ipod", "aac"),
    ]
    kinds += [
        ("ogg", "libopus"),
        ("webm", "libopus"),
        ("aiff", "pcm_s16be"),
        ("caf", "alac"),
        ("adts", "aac"),
    ]
    files = [encode(speech(16000)[:20_000], 16000, *kind) for kind in kinds]
    read = 0
    for attempt in range(rounds):
        data = np.frombuffer(files[attempt % len(files)], np.uint8).copy()
        places = random.integers(
            *random.choice([(0, 60), (0, 700), (-700, 0), (0, len(data))]), random.integers(1, 9)
        )
        data[places] = random.choice([0, 255, random.integers(256)], len(places))
        cut, tail = random.integers(0, 3 * len(data)), random.bytes(random.choice([0, 2000]))
        try:
            features, _ = clip_features(data[: cut * (attempt % 29 > 0)].tobytes() + tail, "ref_audio")
        except InvalidInput:
            continue
        assert all(np.isfinite(array).all() for array in features.values())
        assert 86 <= len(features["prompt_mel"]) <= 1292
        read += 1
    assert rounds / 10 < read < rounds * 0.9


def flac_of(block, count, rate, layout, **options):
    file = io.BytesIO()
    with av.open(file, "w", format="flac") as output:
        stream = output.add_stream("flac", rate=rate, layout=layout, options=options)
        for _ in range(count):
            frame = av.AudioFrame.from_ndarray(block.reshape(1, -1), format="s16", layout=layout)
            frame.sample_rate = rate
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return file.getvalue()


@pytest.mark.parametrize(
    ("block", "rate", "layout", "options"),
    [((384_000, 8), 384_000, "7.1", {}), slow((48_000, 1), 48_000, "mono", {"frame_size": "16"})],
    ids=["many samples", "many packets"],
)
def test_a_small_file_cannot_ask_for_much_decoding(block, rate, layout, options):
    with pytest.raises(InvalidInput, match=r"^ref_audio takes too much decoding"):
        decode(flac_of(np.zeros(block, np.int16), 23, rate, layout, **options), "ref_audio")


def test_a_level_that_keeps_rising_is_searched_only_a_few_times(monkeypatch):
    searches = mock.Mock(wraps=speech_start)
    monkeypatch.setattr("indextts_runtime.audio.selection.speech_start", searches)
    rising = noise(80, 8000) * 10 ** (np.linspace(-40, 200, 80 * 8000) / 20)
    assert decode(encode(rising, 8000, "wav", "pcm_f32le"), "ref_audio").skipped_seconds > 55
    assert searches.call_count <= 5
