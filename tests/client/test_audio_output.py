"""Formats, rates, tempo and loudness, whole and streamed."""

import struct

import numpy as np
import pyloudnorm
import pytest
import soxr

from indextts_client import AudioEncoder, AudioFormat, InvalidRequest, Speech
from indextts_client.audio.formats import CONTAINERS, RAW_MUXERS
from indextts_client.audio.limiter import Limiter
from indextts_client.audio.writer import encode
from testkit.paths import CHECKOUT
from testkit.sounds import decode, noise, tone, true_peak
from tests.support.labels import untagged

RATE = 22050
TONE = tone(2.3, RATE).astype(np.float32)
FORMATS = [AudioFormat(name) for name in CONTAINERS] + [
    AudioFormat("wav", 48000, "pcm24"),
    AudioFormat("wav", encoding="mulaw"),
    AudioFormat("wav", 16000, "alaw"),
    AudioFormat("flac", 44100, "pcm24"),
    AudioFormat("pcm", 24000, "pcm24"),
    *(AudioFormat(name, rate) for name in ("mp3", "opus", "aac") for rate in (8000, 48000)),
]


def pieces(samples, audio_format, tempo=1):
    encoder = AudioEncoder(audio_format, RATE, tempo)
    return [*map(encoder.add, np.split(samples, [0, 1, 8700, 8700, 26000, 61000])), encoder.finish()]


def streamed(samples, rate, audio_format, tempo=1):
    return b"".join(pieces(samples, audio_format, tempo))


def heard(data, audio_format):
    raw = None if audio_format.facts.muxer else RAW_MUXERS[audio_format.sample_encoding]
    return decode(data, raw, audio_format.rate_for(RATE))


def pitch(samples, rate):
    return np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples)


def syllables(seconds, level):
    """Bursts with gaps and uneven strength, as speech has."""
    strengths = np.random.default_rng(1).uniform(0.3, 1, int(seconds * 4) + 1)
    moments = np.arange(int(seconds * RATE)) / RATE
    envelope = np.sin(4 * np.pi * moments) ** 2 * strengths[(moments * 4).astype(int)]
    return (level * envelope * (tone(seconds, RATE, 220) + noise(seconds))).astype(np.float32)


@pytest.mark.parametrize("write", [encode, streamed])
@pytest.mark.parametrize("audio_format", FORMATS, ids=lambda f: f"{f.container}-{f.sample_rate}-{f.encoding}")
def test_every_format_keeps_the_length_pitch_and_level(audio_format, write):
    samples, rate = heard(write(TONE, RATE, audio_format), audio_format)

    wanted = audio_format.rate_for(RATE)
    assert rate == (48000 if audio_format.container == "opus" else wanted)  # Opus always decodes to that.
    extra = len(samples) - round(len(TONE) * wanted / RATE) * (rate // wanted)
    # MP3 and AAC start late, and fill their last frame of at most 1,152 samples.
    assert 0 <= extra <= (2 * 1152 if audio_format.container in ("mp3", "aac", "m4a") else 0)
    assert pitch(samples, rate) == pytest.approx(440, abs=1)
    assert samples[rate : 2 * rate].std() == pytest.approx(TONE.std(), rel=0.06)


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_streams_first_chunk_is_not_held_back(name):
    audio_format = AudioFormat(name)
    samples, rate = heard(b"".join(pieces(TONE, audio_format)[:3]), audio_format)
    assert len(samples) / rate > 0.2  # Of 0.39 s.


def test_a_streamed_wav_is_the_whole_one_with_open_lengths():
    whole, stream = (write(TONE, RATE, AudioFormat("wav", 16000)) for write in (encode, streamed))
    whole = untagged(whole)
    assert struct.unpack("<I", whole[40:44]) == (len(whole) - 44,)
    assert stream == b"RIFF\xff\xff\xff\xff" + whole[8:40] + b"\xff\xff\xff\xff" + whole[44:]


@pytest.mark.parametrize("container", ["wav", "flac", "pcm"])
def test_24_bits_hold_what_16_lose_and_full_scale_does_not_wrap(container):
    samples, audio_format = (
        np.append(TONE * 1e-5, [1, -1, 1.5]).astype(np.float32),
        AudioFormat(container, None, "pcm24"),
    )
    decoded, _ = heard(encode(samples, RATE, audio_format), audio_format)
    np.testing.assert_allclose(decoded, samples.clip(-1, 1), atol=2**-22)


def test_mu_law_is_g711_and_high_tones_do_not_alias_into_it():
    assert encode(np.array([0, 1, -1], np.float32), 8000, AudioFormat("mulaw")) == b"\xff\x80\x00"
    high = tone(1, RATE, 6000).astype(np.float32)
    assert (
        np.abs(heard(encode(high, RATE, AudioFormat("mulaw")), AudioFormat("mulaw"))[0][500:-500]).max()
        < 1e-3
    )


@pytest.mark.parametrize("write", [encode, streamed])
@pytest.mark.parametrize("tempo", [0.5, 0.77, 1.01, 2])
def test_tempo_changes_the_length_and_not_the_pitch(write, tempo):
    samples, _ = decode(write(TONE, RATE, AudioFormat(), tempo))
    assert len(samples) == round(len(TONE) / tempo) and pitch(samples, RATE) == pytest.approx(440, abs=2)
    assert samples[-2500:-1500].std() > 0.3


@pytest.mark.parametrize(("write", "within"), [(encode, 0.3), (streamed, 1)])
@pytest.mark.parametrize(("level", "target", "rate"), [(0.05, -16, 48000), (1, -23, 8000), (0.3, -14, 22050)])
def test_loudness_meets_its_target_by_another_meter_without_clipping(write, within, level, target, rate):
    source = np.concatenate([np.zeros(RATE // 2, np.float32), syllables(8, level)])
    samples, _ = decode(write(source, RATE, AudioFormat("wav", rate, loudness=target)))
    assert pyloudnorm.Meter(rate).integrated_loudness(samples) == pytest.approx(target, abs=within)
    assert len(samples) == round(len(source) * rate / RATE) and np.abs(samples).max() <= 10 ** (-0.99 / 20)


@pytest.mark.parametrize("write", [encode, streamed])
def test_loudness_copes_with_a_short_word_silence_and_nothing(write):
    audio_format = AudioFormat("pcm", loudness=-20)
    word = np.frombuffer(write(TONE[:4410] / 20, RATE, audio_format), "<i2") / 32768
    assert len(word) == 4410
    assert pyloudnorm.Meter(RATE).integrated_loudness(np.tile(word, 5)) == pytest.approx(-20, abs=0.3)
    assert write(np.zeros(40000, np.float32), RATE, audio_format) == bytes(80000)
    assert write(TONE[:0], RATE, audio_format) == b""


@pytest.mark.parametrize("write", [encode, streamed])
@pytest.mark.parametrize("name", CONTAINERS)
def test_a_segment_without_sound_can_be_written(write, name):
    assert len(write(TONE[:0], RATE, AudioFormat(name, 16000, label=None), 2)) < 1000
    assert len(write(TONE[:0], RATE, AudioFormat(name, 16000), 2)) < 1400


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (["midi"], "must be one of wav, flac"),
        (["opus", 22050], "one of 8000, 12000, 16000, 24000, 48000 for opus"),
        (["wav", 7999], "8000 to 48000"),
        (["flac", None, "mulaw"], "pcm16 or pcm24 for flac"),
        (["mp3", None, "pcm24"], "left out for mp3"),
        (["wav", None, None, float("nan")], "-50 to -5 LUFS"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(fields, message):
    with pytest.raises(InvalidRequest, match=message):
        AudioFormat(*fields)


def test_saving_keeps_a_link_and_the_old_files_mode_and_leaves_nothing_else(tmp_path):
    (real := tmp_path / "real.wav").touch(0o600)
    (link := tmp_path / "link.WAV").symlink_to(real)
    Speech(TONE, RATE, np.zeros(0), {}).save(link)
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o600 and len(list(tmp_path.iterdir())) == 2
    assert len(decode(real.read_bytes())[0]) == len(TONE)


@pytest.mark.parametrize(
    ("write", "audio_format"),
    [
        *(
            (write, AudioFormat("wav", rate, loudness=-16))
            for write in (encode, streamed)
            for rate in (8000, RATE)
        ),
        *(
            (write, AudioFormat(name, loudness=-14))
            for write in (encode, streamed)
            for name in ("mp3", "m4a", "opus")
        ),
        (encode, AudioFormat("mulaw", loudness=-12)),
        (encode, AudioFormat("aac", loudness=-10, bit_rate=32)),
        (encode, AudioFormat("opus", peak=-12, bit_rate=16)),
        (streamed, AudioFormat("flac", 48000, peak=-12)),
    ],
    ids=lambda each: getattr(each, "__name__", None) or f"{each.container}-{each.sample_rate}",
)
def test_the_ceiling_holds_for_true_peaks_as_they_are_decoded(write, audio_format):
    moments = np.arange(4 * RATE)
    # At a quarter of the rate and this phase, every sample is 3 dB under the wave's peak.
    bursts = np.sin(np.pi * moments / 2 + np.pi / 4) * np.sin(moments / 2500) ** 200
    source = (0.4 * bursts + syllables(4, 0.1)).astype(np.float32)
    ceiling = 20 * np.log10(audio_format.ceiling)
    assert ceiling - 6 < true_peak(heard(write(source, RATE, audio_format), audio_format)[0]) <= ceiling


@pytest.mark.parametrize("speaker", ["john", "ljspeech"])
def test_streamed_speech_holds_the_ceiling_in_aac_of_few_bits(speaker):
    speech, rate = decode((CHECKOUT / f"pocket/voices/{speaker}.wav").read_bytes())
    speech = soxr.resample(speech[: 5 * rate], rate, RATE).astype(np.float32)
    audio_format = AudioFormat("aac", loudness=-16, bit_rate=8)
    assert -7 < true_peak(heard(streamed(speech, RATE, audio_format), audio_format)[0]) <= -1


def test_the_limiter_changes_only_the_surroundings_of_a_peak_however_the_audio_is_cut():
    source = TONE / 4
    source[20000] = 2
    whole, limiter = Limiter(RATE, 0.5)(source, last=True), Limiter(RATE, 0.5)
    cut = [limiter(piece, last=False) for piece in np.split(source, [1, 19990, 20001, 20002])]
    np.testing.assert_allclose(np.concatenate([*cut, limiter(source[:0], last=True)]), whole, atol=1e-6)
    changed = np.flatnonzero(whole != source)
    assert 19500 < changed[0] < 20000 < changed[-1] < 21000 and true_peak(whole) <= 20 * np.log10(0.5)
