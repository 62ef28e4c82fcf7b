"""A clip gives the best 15 s of speech that it has, and registering says what will hurt the clone."""

import io
from functools import cache

import av
import numpy as np
import pytest
import soxr

from indextts_runtime.audio import tracks
from indextts_runtime.audio.decode import decode
from indextts_runtime.audio.flaws import flaws_of
from testkit import sounds
from testkit.conformance.kit import clip
from testkit.paths import CHECKOUT
from testkit.sounds import encode, noise, tone, wav

FILES = CHECKOUT / "tests/data/files"
RATE = 22050


@cache
def john():
    return sounds.decode((CHECKOUT / "pocket/voices/john.wav").read_bytes())[0]


def silence(seconds, hiss=0):
    return hiss * noise(seconds)


def likeness(read):
    """Returns the correlation with the recording that the files were made from, and the ratio of levels."""
    expected, heard = soxr.resample(john(), RATE, read.rate)[: 4 * read.rate], read.samples
    size = len(heard) + len(expected)
    matches = np.fft.irfft(np.fft.rfft(heard, size) * np.fft.rfft(expected, size).conj(), size)
    heard = np.roll(heard, -((np.abs(matches).argmax() + read.rate) % size - read.rate))[: len(expected)]
    return abs(np.corrcoef(heard, expected)[0, 1]), heard.std() / expected.std()


@pytest.mark.parametrize(
    ("name", "least", "channel"),
    [
        ("antiphase.m4a", 0.95, 0),
        ("twotracks.mp4", 0.95, None),
        ("phone.amr", 0.6, None),
        ("rec.wma", 0.95, None),
    ],
)
def test_a_file_gives_its_speech(name, least, channel):
    read = decode((FILES / name).read_bytes(), "clip")
    correlation, level = likeness(read)
    assert correlation > least and 0.6 < level < 1.2 and read.channel == channel


@pytest.mark.parametrize(
    ("container", "codec"), [("au", "pcm_s16be"), ("wv", "wavpack"), ("ac3", "ac3"), ("avi", "mp2")]
)
def test_other_formats(container, codec):
    data = encode(soxr.resample(john(), RATE, 48000), 48000, container, codec, 128_000)
    assert likeness(decode(data, "clip"))[0] > 0.95


@pytest.mark.parametrize("hiss", [0, 0.003, 0.1], ids=["digital", "room", "loud fan"])
def test_a_long_pause_is_skipped_and_the_speech_after_it_fills_the_clip(hiss):
    word, later = john()[RATE : int(1.6 * RATE)], np.tile(john(), 4)
    samples = np.concatenate([word, silence(15), later])
    read = decode(wav(samples + hiss * noise(40)[: len(samples)]), "clip")
    assert len(read.samples) == 15 * RATE and read.paused_seconds == pytest.approx(14.5, abs=0.4)
    assert read.warnings("clip") == [
        f"{read.paused_seconds:.1f} s of long pauses in clip were skipped",
        "only the first 15 s of clip were used",
    ]
    np.testing.assert_allclose(read.samples[: len(word)], word, atol=0.31 * hiss + 1e-4)
    after = samples[round(read.paused_seconds * RATE) :][RATE : 15 * RATE]
    np.testing.assert_allclose(read.samples[RATE:], after, atol=0.31 * hiss + 1e-4)


@pytest.mark.parametrize(
    ("parts", "seconds"),
    [
        (lambda: [john(), silence(30)], 4.8),
        (lambda: [john(), silence(5), john(), silence(5), john()], 14.6),
        (lambda: [john(), silence(4), 0.02 * noise(0.4), silence(4), john()], 9.7),
        (lambda: [silence(20, 0.1), john()], 4.8),
        (lambda: [john()[RATE : int(1.4 * RATE)], silence(10)], 1),
    ],
    ids=["left running", "two pauses", "a breath", "noise first", "one word"],
)
def test_only_the_speech_is_left(parts, seconds):
    read = decode(wav(samples := np.concatenate(parts())), "clip")
    assert len(read.samples) / RATE == pytest.approx(seconds, abs=0.6) and not read.was_cut
    assert np.sum(read.samples**2) > 0.9 * np.sum(samples[np.abs(samples) > 0.03] ** 2)


@pytest.mark.parametrize(
    "parts",
    [
        lambda: [john(), silence(2.8), john()],
        lambda: [john(), silence(3)],
        lambda: [john(), john(), john(), silence(20), john()],
        lambda: [3 * noise(0.25), 0.01 * john(), 0.01 * john()],
        lambda: [john(), 0.02 * john(), 0.02 * john()],
        lambda: [noise(20)],
    ],
    ids=["a reader's pause", "a short tail", "a pause at the end", "a door", "a faint speaker", "noise"],
)
def test_a_clip_with_no_such_fault_is_its_first_15_s(parts):
    data = wav(np.concatenate(parts()))
    np.testing.assert_array_equal(decode(data, "clip").samples, sounds.decode(data)[0][: 15 * RATE])


@pytest.mark.parametrize("name", ["voice_a", "voice_b", "emotion"])
def test_a_conformance_clip_is_used_whole(name):
    np.testing.assert_array_equal(decode(clip(name), "clip").samples, sounds.decode(clip(name))[0])


def test_a_fault_after_the_first_15_s_ends_the_search_and_not_the_request(monkeypatch):
    samples = np.concatenate([john(), silence(14), john(), silence(5), john()])
    samples[-RATE * 6] = np.nan
    data = encode(samples, RATE, "wav", "pcm_f32le")
    assert 9 < len(decode(data, "clip").samples) / RATE < 10
    monkeypatch.setattr(tracks, "MAX_DECODED_SAMPLES", 30 * RATE)
    assert 4 < len(decode(data, "clip").samples) / RATE < 10


@pytest.mark.parametrize(
    ("other", "channel"),
    [
        (lambda: -john(), 0),
        (lambda: -1.1 * np.roll(john(), 1), 1),
        (lambda: tone(5, RATE, 50)[: len(john())], 0),
        (lambda: noise(5)[: len(john())], 0),
        (lambda: np.roll(john(), 20), None),
        (lambda: john()[::-1], None),
        (lambda: 0.01 * noise(5)[: len(john())], None),
    ],
    ids=["opposite", "nearly opposite", "hum", "hiss", "spaced", "another speaker", "unplugged"],
)
def test_one_channel_is_used_only_if_the_mix_spoils_it(other, channel):
    channels = np.stack([john(), other()], axis=1)
    read = decode(wav(channels), "clip")
    expected = channels.mean(1) if channel is None else channels[:, channel]
    np.testing.assert_allclose(read.samples, expected, atol=1e-4)
    told = (
        []
        if channel is None
        else [f"only channel {channel + 1} of clip was used, as mixing spoils its speech"]
    )
    assert read.warnings("clip") == told


@pytest.mark.parametrize(("gains", "default", "used"), [((0.5, 1), 1, 1), ((0.5, 1), 0, 0.5), ((0, 1), 0, 1)])
def test_the_default_track_is_used_unless_it_is_silent(gains, default, used):
    file = io.BytesIO()
    with av.open(file, "w", format="matroska") as output:
        streams = [output.add_stream("pcm_f32le", rate=RATE, layout="mono") for _ in gains]
        streams[default].disposition = av.stream.Disposition.default
        for stream, gain in zip(streams, gains, strict=True):
            frame = av.AudioFrame.from_ndarray(np.float32(gain) * john()[None], format="flt", layout="mono")
            frame.sample_rate = RATE
            output.mux([*stream.encode(frame), *stream.encode(None)])
    np.testing.assert_array_equal(decode(file.getvalue(), "clip").samples, np.float32(used) * john())


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: wav(john()), []),
        (lambda: wav(0.02 * john()), []),
        (lambda: encode(soxr.resample(john(), RATE, 16000), 16000, "ogg", "libopus"), []),
        (lambda: wav(np.concatenate([john()[: 2 * RATE], silence(2)])), ["only 1."]),
        (lambda: wav(0.5 * np.clip(4 * john(), -1, 1)), ["clipped"]),
        (lambda: encode(np.clip(6 * john(), -1, 1), RATE, "mp3", "libmp3lame"), ["clipped"]),
        (lambda: wav(john() + 0.2 * noise(5)[: len(john())]), ["noisy: its speech is only about 1"]),
        (lambda: wav(john() + 0.2 * tone(5, RATE, 60)[: len(john())]), ["noisy"]),
        (lambda: (FILES / "phone.amr").read_bytes(), ["telephone"]),
        (lambda: wav(soxr.resample(soxr.resample(john(), RATE, 8000), 8000, 48000), 48000), ["telephone"]),
    ],
    ids=[
        "clean",
        "quiet",
        "wideband",
        "short",
        "clipped",
        "clipped MP3",
        "hiss",
        "hum",
        "AMR",
        "call at 48 kHz",
    ],
)
def test_each_flaw_is_named_and_no_other(make, words):
    read = decode(make(), "clip")
    flaws = flaws_of(read.samples, read.rate)
    assert len(flaws) == len(words) and all(word in flaw for word, flaw in zip(words, flaws, strict=True))


def test_registering_tells_the_flaws_and_keeps_the_voice(command, server, client):
    url = f"--url={server('tiny-2.5').grpc}"
    try:
        result = command("voices", "register", "Caller", str(FILES / "phone.amr"), url)
        assert result.returncode == 0
        with pytest.warns(UserWarning, match="like a telephone call"):
            voice = client.register_voice("Caller", FILES / "phone.amr")
        assert voice.warnings == client.check_clip(FILES / "phone.amr") and len(voice.warnings) == 1
    finally:
        client.delete_voice("Caller")
