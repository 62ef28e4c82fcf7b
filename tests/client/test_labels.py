"""Every file says that its speech is synthetic."""

import hashlib
import io
import wave

import numpy as np
import pytest

from indextts_client import AudioEncoder, AudioFormat, InvalidRequest, Label
from indextts_client.audio.formats import CONTAINERS
from indextts_client.audio.writer import encode, encode_into
from testkit.sounds import decode, tone, wav
from tests.support.labels import label_in, untagged

RATE = 22050
SPEECH = tone(1.3, RATE).astype(np.float32)
WITH_METADATA = [name for name, facts in CONTAINERS.items() if facts.muxer]
PROVIDER = '示例 "Radio" ' + "𝄞" * 89


def streamed(samples, rate, audio_format):
    encoder = AudioEncoder(audio_format, rate)
    return b"".join([*map(encoder.add, np.array_split(samples, 3)), encoder.finish()])


@pytest.mark.parametrize("write", [encode, streamed])
@pytest.mark.parametrize("name", WITH_METADATA)
def test_ffmpeg_shows_the_tag_and_decodes_the_same_audio_as_without_it(name, write):
    tagged = write(SPEECH, RATE, AudioFormat(name, label=Label(PROVIDER, in_wav_streams=True)))
    plain = write(SPEECH, RATE, AudioFormat(name, label=None))

    found = {field: value for field, value in label_in(tagged).items() if value}
    assert len(bytes.fromhex(found.pop("ProduceID"))) == 16
    assert found == {"Label": "1", "ContentProducer": PROVIDER}
    assert label_in(plain) is None
    np.testing.assert_array_equal(decode(tagged)[0], decode(plain)[0])
    by_default = label_in(write(SPEECH, RATE, AudioFormat(name)))
    assert (by_default is None) == ((name, write) == ("wav", streamed))


@pytest.mark.parametrize("loudness", [None, -8])
@pytest.mark.parametrize("name", WITH_METADATA)
def test_a_whole_files_id_follows_its_samples_and_not_how_they_came(name, loudness):
    audio_format, file = AudioFormat(name, loudness=loudness), io.BytesIO()
    encode_into(file, np.array_split(SPEECH, 5), RATE, audio_format)
    files = [file.getvalue(), *(encode(each, RATE, audio_format) for each in (SPEECH, SPEECH[:-1]))]
    in_parts, at_once, shorter = (label_in(each)["ProduceID"] for each in files)
    assert in_parts == at_once != shorter


def test_a_wav_has_the_plain_header_and_nothing_but_samples_within_its_stated_length():
    whole, stream = (write(SPEECH, RATE, AudioFormat()) for write in (encode, streamed))
    samples = wav(SPEECH)[44:]
    assert untagged(whole) == wav(SPEECH) and stream[44:] == samples
    with wave.open(io.BytesIO(whole)) as file:
        assert file.readframes(10 * RATE) == samples
    assert label_in(whole)["ProduceID"] == hashlib.sha256(samples).hexdigest()[:32]
    # A program that also ignores the length plays the tag. After its 30 bytes of header, that is quiet.
    assert np.abs(np.frombuffer(whole[44 + len(samples) + 30 :], "<i2")).max() < 32768 * 10 ** (-35 / 20)


@pytest.mark.parametrize("encoding", ["pcm24", "mulaw"])
def test_the_tag_is_found_after_an_odd_number_of_bytes(encoding):
    data = encode(SPEECH[:1001], RATE, AudioFormat("wav", RATE, encoding))
    assert label_in(data) and len(decode(data)[0]) == 1001


@pytest.mark.parametrize("write", [encode, streamed])
@pytest.mark.parametrize("rate", [8000, 48000])
def test_the_tone_follows_the_speech_as_short_long_short_short(write, rate):
    plain, marked = (
        np.frombuffer(write(SPEECH, RATE, AudioFormat("pcm", rate, label=label)), "<i2") / 32768
        for label in (Label(), Label(tone=True))
    )
    np.testing.assert_array_equal(marked[: len(plain)], plain)
    added = marked[len(plain) :]
    is_on = np.abs(added).reshape(-1, rate // 100).max(axis=1) > 0.1
    starts, ends = np.flatnonzero(np.diff(is_on)).reshape(-1, 2).T
    assert np.round((ends - starts) / 7).tolist() == [1, 3, 1, 1]


@pytest.mark.parametrize(("provider", "options"), [("a\nb", []), (" ", []), ("x" * 101, []), ("", ["loud"])])
def test_a_mistake_in_the_options_is_refused(provider, options):
    with pytest.raises(InvalidRequest, match=r"^(provider|label) must be"):
        Label.of_options(provider, options)
