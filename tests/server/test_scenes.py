"""A scene in one request, by every way in. Each turn is spoken as its line is alone."""

import json
from functools import partial

import numpy as np
import pytest

from bench.served.scene import pocket_lines, scene_of
from indextts_cli.evaluation.waveform import has_click, longest_silence
from indextts_client import Client, InvalidRequest, Speech
from indextts_runtime.aligner.timing import find_sound
from indextts_runtime.audio.resample import resample
from testkit.conformance.kit import clip
from testkit.hub_models import whisper_folder
from testkit.paths import CHECKOUT
from testkit.servers import wait_for
from testkit.sounds import decode, wav
from tests.support.emotions import vector
from tests.support.sockets import of_kind, send, until

RATE = 22050
GREEDY = {"temperature": 0, "max_mel_tokens": 12, "diffusion_steps": 1, "seed": 3}
SCENE = """<speak>
  <voice name="Ann">Good morning.</voice>
  <voice name="Bob"><emotion name="angry" strength="0.5">Leave now!</emotion> I paid $5.</voice>
  <voice name="Ann"><prosody rate="0.5"><emotion voice="Bob">我有5个。</emotion></prosody></voice>
  <mstts:express-as style="sad">So it ended.</mstts:express-as>
</speak>"""
LINES = [
    ("Good morning.", {"voice": "Ann"}),
    ("Leave now!", {"voice": "Bob", "emo_vector": vector(angry=0.8), "emo_alpha": 0.5}),
    ("I paid $5.", {"voice": "Bob"}),
    ("我有5个。", {"voice": "Ann", "emo_voice": "Bob", "duration_factor": 2}),
    ("So it ended.", {"emo_vector": vector(sad=0.8)}),
]
TWO = '<voice name="Ann">Hello.</voice><voice name="Bob">Goodbye.</voice>'


@pytest.fixture
def client(client, forgets_voices):
    client.register_voice("Ann", clip("voice_a"))
    client.register_voice("Bob", clip("voice_b"))
    return client


@pytest.fixture
def pocket(server, forgets_voices):
    with Client(server("pocket").grpc) as client:
        for path in (CHECKOUT / "pocket/voices").glob("*.wav"):
            client.register_voice(path.stem, path)
        yield client


def turns_of(speech):
    return [speech.samples[round(each.start * RATE) : round(each.end * RATE)] for each in speech.segments]


def gaps_of(speech):
    edges = [edge for each in speech.segments for edge in (each.start, each.end)]
    return np.rint(1000 * np.diff(edges)[1::2]).tolist()


def decibels(samples):
    return 10 * np.log10(np.mean(np.square(samples)))


def test_each_turn_has_the_codes_of_its_line_alone_whole_and_streamed(client, server):
    alone = [client.speak(text, **GREEDY, **controls) for text, controls in LINES]
    codes = [code for each in alone for code in each.codes.tolist()]
    # The comparison shows little unless every voice and emotion changes the codes.
    assert all(
        client.speak(text, **GREEDY).codes.tolist() != each.codes.tolist()
        for (text, _), each in zip(LINES, alone, strict=True)
    )
    assert client.speak(LINES[1][0], voice="Bob", **GREEDY).codes.tolist() != alone[1].codes.tolist()

    whole = client.speak(SCENE, **GREEDY)
    for speech in (whole, Speech.join(client.stream(SCENE, first_chunk_ms=50, **GREEDY))):
        assert speech.codes.tolist() == codes and all("cut off" in each for each in speech.warnings)
        assert [each.voice for each in speech.segments] == ["Ann", "Bob", "Bob", "Ann", ""]
        assert list(map(len, turns_of(speech))) == [len(each.samples) for each in alone]
        assert gaps_of(speech) == [400, 200, 400, 400]
        assert "".join(each.text for each in speech.segments) == SCENE
    over_http = server("tiny-2.5").speak(SCENE, "http", **GREEDY)
    np.testing.assert_allclose(over_http.audio, whole.samples, atol=1e-4)
    np.testing.assert_allclose(turns_of(whole)[0], alone[0].samples, atol=1e-4)


def test_on_the_websocket_each_turn_is_its_line_alone(client, gateway):
    """The WebSocket gives no codes, but with one seed other codes would give other audio."""
    controls = {name: value for name, value in GREEDY.items() if name != "seed"}
    form = {"response_format": "pcm", "sample_rate": RATE, "seed": 3, "extra_params": controls}
    with gateway.socket() as connection:
        send(connection, "session.config", split_granularity="sentence", flush_after_ms=0, **form)
        for start in range(0, len(SCENE), 7):
            send(connection, "input.text", text=SCENE[start : start + 7])
        send(connection, "input.done")
        messages, audio = until(connection, "session.done")
    assert [each["sentence_text"] for each in of_kind(messages, "audio.start")] == [text for text, _ in LINES]
    segments = [each["details"]["segments"][0] for each in of_kind(messages, "audio.done")]
    assert [(each["voice"], each["start"]) for each in segments] == [
        ("Ann", 0), ("Bob", 0.4), ("Bob", 0), ("Ann", 0.4), ("", 0.4)
    ]  # fmt: skip
    for (text, own), segment, heard in zip(LINES, segments, audio, strict=True):
        samples = np.frombuffer(heard, "<i2")[round(segment["start"] * RATE) :] / 32767
        np.testing.assert_allclose(samples, client.speak(text, **GREEDY, **own).samples, atol=1e-3)


def test_each_voice_is_read_and_encoded_once(client, server):
    running = server("tiny-2.5")
    for number, name in enumerate(["Cy", "Di"]):
        client.register_voice(name, wav(np.random.default_rng(number).normal(0, 0.1, 2 * RATE)))
    turn = '<voice name="{}"><emotion name="sad" strength="0.{}">Hi.</emotion></voice>'
    lookups = partial(running.metric, "indextts_voice_cache_lookups_total")
    before = running.calls("voice_encoder"), lookups()
    speech = client.speak("".join(turn.format(name, n) for n, name in enumerate(["Cy", "Di"] * 4)), **GREEDY)
    assert len(speech.segments) == 8 and running.calls("voice_encoder") - before[0] == 2
    wait_for(lambda: lookups() >= before[1] + 2)
    assert lookups() == before[1] + 2


def test_what_the_server_lacks_is_named_and_the_request_speaks_it(client):
    plain = client.speak("Hello.", voice="Bob", emo_vector=vector(sad=0.5), **GREEDY)
    for tags, named in [
        ('<voice name="Ann"><voice name="en-US-JennyNeural">', "en-US-JennyNeural"),
        ('<emotion voice="Nobody">', "Nobody"),
        ('<emotion description="Tired">', "--emotion-text"),
        (f'<voice name="{"x" * 500}">', "xxx"),
    ]:
        speech = client.speak(f"{tags}Hello.", voice="Bob", emo_vector=vector(sad=0.5), **GREEDY)
        np.testing.assert_array_equal(speech.samples, plain.samples)
        assert named in speech.warnings[0] and speech.segments[0].voice == "Bob"
    assert "rate of 9 is out of reach" in client.speak('<prosody rate="9">Hi.', **GREEDY).warnings[0]
    with pytest.raises(InvalidRequest, match="at most 16 voices; this has 17"):
        client.speak("".join(f'<voice name="{number}">Hi.</voice>' for number in range(17)))
    with pytest.raises(InvalidRequest, match="there is none called 'Nobody'"):
        client.speak(f"{TWO} Bye.", voice="Nobody")


def test_gaps_and_an_exact_length_hold_across_the_changes(client):
    text = f'{TWO}<break time="1s"/>It is <prosody rate="0.5">very</prosody> late.'
    assert gaps_of(client.speak(text, interval_silence=100, **GREEDY)) == [300, 1000, 0, 0]
    for chosen, gap in [(None, 150), (200, 200)]:  # A chosen gap stays, even one that equals the default.
        controls = {"interval_silence": chosen, "max_pause_ms": 300, **GREEDY}
        assert gaps_of(client.speak('Yes. <emotion name="sad">No.', **controls)) == [gap]
    speech = client.speak(text, speaker_silence=50, target_seconds=3.5, **GREEDY)
    assert len(speech.samples) == 3.5 * RATE and gaps_of(speech) == [50, 1000, 0, 0]
    usual, slow = map(len, turns_of(speech)[2:4])
    assert slow == pytest.approx(2 * usual, abs=512)


def test_subtitles_name_the_speakers(client, gateway, tmp_path):
    speech = client.speak(f"{TWO} The end.", **GREEDY)
    for name, names, lines in [
        ("a.vtt", False, ["<v Ann>Hello.", "<v Bob>Goodbye.", "The end."]),
        ("a.srt", False, ["Hello.", "Goodbye.", "The end."]),
        ("a.srt", True, ["Ann: Hello.", "Bob: Goodbye.", "The end."]),
    ]:
        speech.save_subtitles(tmp_path / name, names=names)
        assert [line for line in (tmp_path / name).read_text().splitlines() if line.endswith(".")] == lines
    client.speak("Alone.", voice="Ann", **GREEDY).save_subtitles(tmp_path / "b.vtt")
    assert "Ann" not in (tmp_path / "b.vtt").read_text()
    body = {"input": TWO, "voice": "alloy", "stream_format": "sse", "max_new_tokens": 4}
    done = json.loads(gateway.http.post("/v1/audio/speech", json=body).text.rpartition("data: ")[2])
    files = done["details"]["subtitles"]
    assert "<v Bob>Goodbye." in files["vtt"] and "Bob: Goodbye." in files["srt_with_names"]


def test_volume_is_as_directed_and_never_clips(pocket):
    text = '<prosody volume="{}">Good morning, my friend.</prosody>'
    usual, soft, loud = (
        pocket.speak(text.format(each), **GREEDY | {"max_mel_tokens": 99})
        for each in ("+0dB", "-6dB", "+20dB")
    )
    np.testing.assert_allclose(soft.samples, usual.samples * 10 ** (-6 / 20), atol=1e-6)
    assert 10 * abs(usual.samples).max() > 1 > abs(loud.samples).max()
    np.testing.assert_allclose(loud.samples[-256:], 10 * usual.samples[-256:], atol=1e-5)  # No peak is near.


def test_levelling_brings_speech_to_its_target_also_in_a_stream(pocket):
    text, controls = scene_of(pocket_lines()[:2]), {"seed": 1, "diffusion_steps": 2}
    plain, levelled = (pocket.speak(text, level_voices=each, **controls) for each in (False, True))
    for before, after in zip(turns_of(plain), turns_of(levelled), strict=True):
        level = decibels(after) - 10 * np.log10(find_sound(after, RATE).mean())
        assert level == pytest.approx(-23, abs=0.3) and decibels(before) > decibels(after) + 0.5
    streamed = Speech.join(pocket.stream(text, level_voices=True, **controls))
    np.testing.assert_allclose(streamed.samples, levelled.samples, atol=1e-3)


def test_long_pauses_are_shortened_but_a_break_stays_and_a_length_is_still_met(pocket):
    text = scene_of([("john", "Yes, please. Thank you, my friend."), ("ljspeech", "Hello, world. Goodbye.")])
    controls = {"duration_factor": 1.6, "seed": 1, "diffusion_steps": 4}
    plain, short = (pocket.speak(text, max_pause_ms=each, **controls) for each in (None, 150))
    assert longest_silence(plain.samples, RATE) > 0.3 and longest_silence(short.samples, RATE) <= 0.17
    assert short.codes.tolist() == plain.codes.tolist() and short.segments[-1].end == pytest.approx(
        short.seconds
    )
    assert np.square(short.samples).sum() == pytest.approx(np.square(plain.samples).sum(), rel=0.01)
    streamed = Speech.join(pocket.stream(text, max_pause_ms=150, **controls))
    np.testing.assert_allclose(streamed.samples, short.samples, atol=1e-3)
    assert gaps_of(pocket.speak('Yes <break time="1s"/> no', max_pause_ms=150, **controls)) == [1000]

    fitted = pocket.speak(text, max_pause_ms=150, target_seconds=5, seed=1, diffusion_steps=4)
    assert len(fitted.samples) == 5 * RATE and longest_silence(fitted.samples, RATE) <= 0.17


def low_spectrum(samples):
    """Gives the spectrum's shape up to 1 kHz, where a voice's pitch shows."""
    frames = samples[: len(samples) // 1024 * 1024].reshape(-1, 1024) * np.hanning(1024)
    power = abs(np.fft.rfft(frames)) ** 2
    return np.log(power.mean(0)[:48] / power.mean())


@pytest.mark.slow
def test_twenty_turns_are_their_lines_each_understood_in_its_own_voice_and_no_join_clicks(pocket):
    from indextts_cli.evaluation.words import Listener

    lines = pocket_lines()
    scene = pocket.speak(scene_of(lines), temperature=0, seed=1, diffusion_steps=8)
    alone = [
        pocket.speak(text, voice=voice, temperature=0, diffusion_steps=1, cfg_rate=0) for voice, text in lines
    ]
    assert scene.codes.tolist() == [code for each in alone for code in each.codes.tolist()]

    listener, turns, counts = Listener(str(whisper_folder())), turns_of(scene), []
    for group in (slice(first, None, 4) for first in range(4)):  # Whisper's time goes by its calls.
        heard = listener.hear(resample(np.concatenate(turns[group]), RATE, 16000), "en")
        counts.append(listener.errors(" ".join(text for _, text in lines[group]), heard, "en"))
    errors, words = np.sum(counts, axis=0)
    assert errors / words <= 0.15

    voices = {name: low_spectrum(decode(pocket.voice_clip(name))[0]) for name in ("john", "ljspeech")}
    nearest = [
        min(voices, key=lambda name: np.linalg.norm(voices[name] - low_spectrum(each))) for each in turns
    ]
    assert nearest == [voice for voice, _ in lines]
    joins = [round(edge * RATE) for each in scene.segments for edge in (each.start, each.end)]
    assert not [at for at in joins if has_click(scene.samples, RATE, at)]
