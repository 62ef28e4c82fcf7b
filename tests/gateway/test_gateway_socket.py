"""The WebSocket that takes text as it is written."""

import json

import pytest
from websockets.exceptions import ConnectionClosedOK

from testkit.gateways import ENDLESS, LONG_TEXT, QUICK, cancels_its_work
from testkit.sounds import wav
from tests.support.labels import untagged
from tests.support.sockets import kinds, send, until


def test_a_sentence_is_spoken_before_the_next_is_written_with_its_emotion_and_language(gateway, server):
    controls = QUICK | {"emo_vector": [0, 0.9, 0, 0, 0, 0, 0, 0], "seed": 3}
    with gateway.socket() as connection:
        send(connection, "session.config", split_granularity="sentence", language="es", extra_params=controls)
        for token in ("It is 3", ".", "5", ".", " Then"):
            send(connection, "input.text", text=token)
        (start, _), first = until(connection, "audio.done")
        send(connection, "input.text", text=" we go")
        send(connection, "input.done")
        (second_start, _, done), second = until(connection, "session.done")

        send(
            connection,
            "session.config",
            reset=True,
            response_format="pcm",
            stream_audio=True,
            extra_params=controls | {"first_chunk_ms": 100},
        )
        send(connection, "input.text", text="One. Two.")
        send(connection, "input.done")
        (third_start, third_done, _), third = until(connection, "session.done")
        send(connection, "session.close")
        with pytest.raises(ConnectionClosedOK):
            connection.recv(10)

    indices = {"utterance_index": 0, "sentence_index": 0}
    assert start == {
        "type": "audio.start",
        **indices,
        "sentence_text": "It is 3.5.",
        "format": "wav",
        "sample_rate": 22050,
    }
    assert (second_start["sentence_index"], done["utterance_index"], done["total_sentences"]) == (1, 0, 2)
    for audio, text in [(first, "It is 3.5."), (second, "Then we go")]:
        assert list(map(untagged, audio)) == [
            wav(server("tiny-2.5").speak(text, lang="es", **controls).audio)
        ]
    assert [third_start[key] for key in ("utterance_index", "sentence_text", "sample_rate")] == [
        1,
        "One. Two.",
        24000,
    ]
    assert len(third) > 1 and sum(map(len, third)) == 2 * round(
        third_done["details"]["segments"][-1]["end"] * 24000
    )


def test_a_cancel_stops_the_work_drops_what_waits_and_keeps_the_session(gateway, server):
    with gateway.socket() as connection:
        send(connection, "session.config", response_format="pcm", stream_audio=True, extra_params=ENDLESS)
        with cancels_its_work(server("tiny-2.5")):
            send(connection, "input.text", text=LONG_TEXT)
            send(connection, "input.done")
            send(connection, "input.text", text="Never spoken")
            until(connection, "audio.start")
            assert isinstance(connection.recv(30), bytes)
            send(connection, "input.cancel")
            messages = until(connection, "session.done")[0] + until(connection, "session.done")[0]
        assert [(m["type"], m["utterance_index"], m["cancelled"]) for m in messages] == [
            ("audio.done", 0, True),
            ("session.done", 0, True),
            ("session.done", 1, True),
        ]

        send(connection, "session.config", reset=True, extra_params=QUICK)
        send(connection, "input.text", text="Yes?")
        send(connection, "input.done")
        (start, _, done), audio = until(connection, "session.done")
        assert (start["sentence_text"], done["utterance_index"], len(audio)) == ("Yes?", 2, 1)


def test_closing_the_socket_cancels_the_work(gateway, server):
    with cancels_its_work(server("tiny-2.5")), gateway.socket(max_queue=None) as connection:
        send(connection, "session.config", stream_audio=True, extra_params=ENDLESS)
        send(connection, "input.text", text=LONG_TEXT)
        send(connection, "input.done")
        until(connection, "audio.start")
        assert connection.recv(30)[:4] == b"RIFF"


def test_a_mistake_is_told_and_the_session_goes_on(gateway):
    with gateway.socket() as connection:
        send(connection, "session.config", language="klingon")
        send(connection, "input.text", text="Hi.")
        for message, answer in {
            "not json": "a JSON object",
            '{"type": "sing"}': "no message of type 'sing'",
            '{"type": "input.text", "text": 5}': "text: Input should be a valid string",
            '{"type": "session.config"}': "between utterances",
            json.dumps({"type": "input.text", "text": "a" * 200_000}): "too much is waiting",
        }.items():
            connection.send(message)
            assert answer in json.loads(connection.recv(10))["message"]
        send(connection, "input.done")
        messages, audio = until(connection, "session.done")
    assert kinds(messages) == ["audio.start", "error", "audio.done", "session.done"] and not audio
    assert "language must be" in messages[1]["message"] and messages[2]["error"]


@pytest.mark.parametrize(
    ("first", "answer"),
    [
        ({"kind": "input.text", "text": "Hi."}, "must be session.config"),
        ({"kind": "session.config", "ref_audio": "me.wav"}, "must be a data: URL"),
    ],
)
def test_a_session_without_a_good_config_ends(gateway, first, answer):
    with gateway.socket() as connection:
        send(connection, **first)
        assert answer in json.loads(connection.recv(10))["message"]
        with pytest.raises(ConnectionClosedOK):
            connection.recv(10)


@pytest.mark.slow
def test_silence_ends_a_session(gateway):
    with gateway.socket() as unconfigured, gateway.socket() as idle:
        send(idle, "session.config")
        assert "for 10 s" in unconfigured.recv(20) and "for 30 s" in idle.recv(40)
