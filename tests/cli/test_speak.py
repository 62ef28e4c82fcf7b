"""The speak command, and the make targets that lead to it."""

import json
import os
import pty
import signal
import subprocess
import sys
import termios
import wave

import numpy as np
import pytest

from indextts_cli import main as cli
from testkit.conformance.kit import KIT, load_cases
from testkit.gateways import ENDLESS, LONG_TEXT, QUICK, QUICK_OPTIONS, cancels_its_work
from testkit.servers import COMMAND, HEEDING_CTRL_C, run
from testkit.sounds import decode


def test_speak_writes_the_official_16_bit_result(server, command, tmp_path):
    case, out = load_cases("tiny-2.5")["emotion_vector"], tmp_path / "new folder" / "out.wav"
    options = ["--voice", KIT / case.request["voice"], "--emo-vector", *case.request["emo_vector"]]
    options += [
        "--emo-alpha=0.8",
        "--lang=en",
        "--temperature=0",
        "--max-mel-tokens=24",
        "--fade-ms=0",
        "--seed=0",
    ]

    result = command("speak", case.request["text"], *options, "-o", out, "--url", server("tiny-2.5").grpc)

    assert result.returncode == 0 and "seed 0" in result.stdout
    assert "warning: segment 0 was cut off" in result.stderr
    with wave.open(str(out)) as file:
        assert file.getparams()[:3] == (1, 2, 22050)
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2")
    np.testing.assert_allclose(samples, (case.recorded["waveform"] * 32767).astype(np.int16), atol=1)


def test_speak_can_start_its_own_server(exported, tmp_path):
    result = run("speak", "Hello.", "--repository", exported("tiny-2.0"), *QUICK_OPTIONS, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith("Wrote out.wav") and "Loading IndexTTS" in result.stderr
    assert "Ready" not in result.stderr and "Stopped" not in result.stderr
    with wave.open(str(tmp_path / "out.wav")) as file:
        assert file.getnframes() > 0


def test_a_server_of_its_own_that_cannot_start_is_explained(tmp_path):
    result = run("speak", "Hello.", "--repository=nowhere", cwd=tmp_path, timeout=60)
    assert result.returncode == 1 and "nowhere is not an exported repository" in result.stderr
    assert result.stderr.endswith("error: the server did not start\n")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--voice=absent.wav"], "there is no audio file absent.wav"),
        (["--top-p=2"], "INVALID_ARGUMENT: top_p must be between 0 and 1"),
        ([f"--top-k={2**40}"], "top_k is out of range"),
        (["-o", "out.txt"], "must end in .wav, .flac"),
        (["--subtitles=out.ass"], "must end in .srt or .vtt"),
        (["--sample-rate=96000"], "sample_rate must be 8000 to 48000"),
        (["--format=mp3"], "--format is for -o -"),
        (["--loudness=16"], "loudness must be -50 to -5 LUFS"),
        (["-o", "out.wav/inside.wav"], "cannot write"),
        (["--voice=nobody"], "there is none called 'nobody'"),
        (["--tls-ca=absent.pem"], "there is no file absent.pem"),
    ],
)
def test_a_mistake_gets_one_line_and_spares_the_old_file(server, command, tmp_path, options, message):
    (tmp_path / "out.wav").write_text("earlier take")
    result = command("speak", "Hello.", "--url", server("tiny-2.5").grpc, *options)
    assert result.returncode == 1 and message in result.stderr and result.stderr.count("\n") == 1
    assert (tmp_path / "out.wav").read_text() == "earlier take"


def test_no_server_is_explained(command, monkeypatch):
    monkeypatch.setattr("indextts_client.transports.pool.FIRST_PAUSE", 0)
    result = command("speak", "Hello.")
    assert result.returncode == 1 and "indextts-triton serve" in result.stderr


def test_a_file_gives_audio_by_its_extension_and_subtitles_that_match(server, client, command, tmp_path):
    text = "今天天气很好。\n我们<break time='300ms'/>去公园 & 湖边。"
    (tmp_path / "text.txt").write_bytes(text.replace("\n", "\r\n").encode("gb18030"))
    options = ["-o", "out.flac", "--sample-rate=48000", "--encoding=pcm24", "--subtitles=out.vtt"]

    result = command("speak", "--file=text.txt", *options, *QUICK_OPTIONS, "--url", server("tiny-2.5").grpc)

    expected = client.speak(text, seed=3, **QUICK)
    samples, rate = decode((tmp_path / "out.flac").read_bytes())
    assert result.returncode == 0 and (rate, len(samples)) == (48000, round(expected.seconds * 48000))
    first, second = expected.segments
    assert (tmp_path / "out.vtt").read_text() == (
        f"WEBVTT\n\n1\n00:00:00.000 --> 00:00:{first.end:06.3f}\n今天天气很好。 我们\n\n"
        f"2\n00:00:{second.start:06.3f} --> 00:00:{second.end:06.3f}\n去公园 &amp; 湖边。\n\n"
    )


def test_standard_input_streams_to_standard_output_as_mu_law(server, client):
    arguments = ["speak", "-o", "-", "--format=mulaw", *QUICK_OPTIONS, "--url", server("tiny-2.5").grpc]
    result = subprocess.run([*COMMAND, *arguments], input="Hello.".encode("utf-16"), capture_output=True)
    assert result.returncode == 0 and b"seed 3" in result.stderr
    assert len(result.stdout) == round(client.speak("Hello.", seed=3, **QUICK).seconds * 8000)


@pytest.mark.parametrize(("leave", "status"), [("interrupt", 130), ("close", 141)])
def test_audio_comes_at_once_and_leaving_stops_the_work(server, leave, status):
    running = server("tiny-2.5")
    options = [f"--{name.replace('_', '-')}={value}" for name, value in ENDLESS.items()]
    arguments = [*COMMAND, "speak", LONG_TEXT, "-o", "-", "--url", running.grpc, *options]
    with (
        cancels_its_work(running),
        subprocess.Popen(
            [*HEEDING_CTRL_C, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE
        ) as process,
    ):
        assert process.stdout.read(4) == b"RIFF"
        if leave == "interrupt":
            process.send_signal(signal.SIGINT)
            process.stdout.read()
        process.stdout.close()
        assert (process.wait(30), process.stderr.read()) == (status, b"")


def test_a_terminal_gets_a_progress_bar(server, tmp_path):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    arguments = ["speak", "Hello.", *QUICK_OPTIONS, "--url", server("tiny-2.5").grpc]
    subprocess.run([*COMMAND, *arguments], stderr=theirs, cwd=tmp_path, check=True)
    assert b"Speaking:   0%|" in os.read(ours, 4096)


def test_a_name_outside_the_terminals_encoding_is_escaped(server, client, forgets_voices):
    client.register_voice("José", KIT / load_cases("tiny-2.5")["emotion_vector"].request["voice"])
    result = run(
        "voices", "list", "--url", server("tiny-2.5").grpc, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert "Jos\\xe9\t" in result.stdout


def test_help_loads_nothing_heavy():
    script = "import sys; from indextts_cli import main; main.build_parser(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "argparse" in loaded and not {"numpy", "grpc", "av", "fastapi", "torch", "tqdm"} & set(loaded)


@pytest.mark.parametrize("name", [name for name, *_ in cli.COMMANDS])
def test_every_command_has_help(command, name):
    result = command(name, "--help")
    assert result.returncode == 0 and result.stdout.startswith(f"usage: indextts-triton {name}")


@pytest.mark.parametrize(
    "text", ['-It\'s "$5", $(shell touch ran) `touch ran`; #100% \\n 你好', "two\nlines"]
)
def test_make_passes_what_was_typed_unchanged(tmp_path, request, text):
    recorder = tmp_path / "bin" / "indextts-triton"
    recorder.parent.mkdir()
    recorder.write_text("#!/usr/bin/env python3\nimport json, sys\nprint(json.dumps(sys.argv[1:]))\n")
    recorder.chmod(0o755)
    for name in ("bin/python", ".installed-server", ".installed-japanese"):
        (tmp_path / name).touch()
    values = [f"VENV={tmp_path}", f"TEXT={text}", "VOICE=~/my $voice.wav", "CHECKPOINT=a b", "DEVICE=cpu"]
    environment = {name: value for name, value in os.environ.items() if name in ("PATH", "HOME")}

    result = subprocess.run(
        ["make", "speak", *values],
        cwd=request.config.rootpath,
        env=environment,
        capture_output=True,
        check=True,
    )

    export, speak = map(json.loads, result.stdout.splitlines())
    assert "--checkpoint=a b" in export
    assert speak[-2:] == ["--", text] and f"--voice={os.environ['HOME']}/my $voice.wav" in speak
