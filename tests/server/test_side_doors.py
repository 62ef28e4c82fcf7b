"""Texts to read, lists of voices and idle WebSockets are bounded and cancelled, and hold up no speech."""

import shutil
from contextlib import ExitStack

import pytest
from websockets.exceptions import ConnectionClosed

from indextts_cli.console import note, warn
from indextts_runtime.settings import Settings
from indextts_runtime.voices.store import VoiceStore
from testkit.conformance.kit import clip
from testkit.gateways import QUICK, Gateway
from testkit.memory_cap import MB, growing_at_most
from testkit.servers import FREE_PORTS, command_after, run, wait_for
from tests.support.sockets import send, until

# The glossary makes this text three times as long, and it takes the front end many seconds.
SLOW_TEXT = {"text": "a " * 1000 + "1/" * 9000, "glossary": f"a: '{'1/' * 20}'"}
COUNTED_AS = {"tts": "requests", "text_frontend": "calls", "voices": "calls"}


def pending(running, model):
    return running.metric(f"indextts_{COUNTED_AS[model]}_pending", model=model)


@pytest.mark.parametrize("model", ["text_frontend", "tts"])
def test_speech_passes_fifty_slow_texts_whose_work_stops_when_they_are_cancelled(server, model):
    running, answers = server("tiny-2.5"), []
    before = running.metric(f"indextts_{COUNTED_AS[model]}_total", model=model, status="CANCELLED")
    workers = running.model_process("text_frontend").children()
    with growing_at_most(running.process, 300 * MB), running.client() as client:
        inputs = running.tensors(model, SLOW_TEXT)
        calls = [
            client.async_infer(model, inputs, lambda result, error: answers.append(error)) for _ in range(50)
        ]
        wait_for(lambda: pending(running, model) == 50)
        assert len(running.speak("Hello there.", **QUICK).audio) and not answers
        for call in calls:
            call.cancel()
        wait_for(running.is_idle, 10)
    assert (
        running.metric(f"indextts_{COUNTED_AS[model]}_total", model=model, status="CANCELLED") == before + 50
    )
    wait_for(lambda: all(worker.status() == "sleeping" for worker in workers), 10)


@pytest.mark.usefixtures("forgets_voices")
def test_speech_in_a_named_voice_passes_lists_of_thousands(server, gateway, voices_dir):
    running, listed = server("tiny-2.5"), []
    VoiceStore.of(Settings(voices_dir=str(voices_dir))).register("mine", clip("voice_a"), 2)
    original = max(voices_dir.glob("*.voice.zip"), key=lambda path: path.stat().st_mtime_ns)
    assert gateway.speak(voice="mine").status_code == 200
    for number in range(20_000):
        (voices_dir / f"{number}.voice.zip").hardlink_to(original)
    with growing_at_most(running.process, 300 * MB), running.client() as client:
        inputs = running.tensors("voices", {"action": "list"})
        calls = [
            client.async_infer("voices", inputs, lambda result, error: listed.append(error))
            for _ in range(80)
        ]
        wait_for(lambda: pending(running, "voices") == 64)
        assert running.voices("list", name="mine")["voices"] and pending(running, "voices") >= 60
        assert gateway.speak(voice="mine").status_code == 200
        assert any("the queue is full" in str(error) for error in listed)
        for call in calls:
            call.cancel()
        wait_for(running.is_idle, 10)


def test_idle_websockets_make_room_and_keep_no_http_request_out(server):
    few = command_after(
        "from indextts_gateway.limits import connections as c; c.MAX_SOCKETS = c.MAX_CONNECTIONS = 5"
    )
    with Gateway(f"--url={server('tiny-2.5').grpc}", command=few) as front, ExitStack() as held:
        sockets = []
        for _ in range(12):
            sockets.append(held.enter_context(front.socket()))
            send(sockets[-1], "session.config", idle_seconds=3600, extra_params=QUICK)
        assert front.speak().status_code == 200
        with pytest.raises(ConnectionClosed, match=r"1013.*too many sessions"):
            sockets[0].recv(10)
        send(sockets[-1], "input.text", text="Hello.")
        send(sockets[-1], "input.done")
        assert until(sockets[-1], "session.done")[1]


def test_a_default_voice_that_is_cut_short_is_named(exported, tmp_path):
    root = shutil.copytree(exported("tiny-2.5"), tmp_path / "repository")
    voice = root / "tts/1/default_voice.wav"
    voice.write_bytes(voice.read_bytes()[:100_000])
    result = run("serve", f"--repository={root}", *FREE_PORTS, timeout=60)
    assert result.returncode and "default_voice.wav is cut short" in result.stderr


@pytest.mark.parametrize("say", [note, warn])
def test_a_name_in_a_note_or_a_warning_cannot_command_the_terminal(say, capsys):
    say("Ann\x1b[2J")
    assert capsys.readouterr().err.endswith(": Ann\\x1b[2J\n")


@pytest.mark.usefixtures("forgets_voices")
def test_a_description_cannot_command_the_terminal(server, client, command):
    client.register_voice("plain", clip("voice_a"), "a \x1b[2J\x1b]0;b\x07 \x9b c")
    printed = command("voices", "list", "--url", server("tiny-2.5").grpc).stdout
    assert r"a \x1b[2J\x1b]0;b\x07 \x9b c" in printed and "\x1b" not in printed
