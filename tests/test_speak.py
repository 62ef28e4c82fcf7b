"""The speak command, and the make targets that lead to it."""

import json
import os
import socket
import subprocess
import wave

import numpy as np
import pytest

from kit import KIT, load_cases
from servers import run


def test_speak_writes_the_official_16_bit_result(server, tmp_path):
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

    result = run("speak", case.request["text"], *options, "-o", out, "--url", server("tiny-2.5").grpc)

    assert result.returncode == 0 and "seed 0" in result.stdout
    assert "warning: segment 0 was cut off" in result.stderr
    with wave.open(str(out)) as file:
        assert file.getparams()[:3] == (1, 2, 22050)
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2")
    np.testing.assert_allclose(samples, (case.recorded["waveform"] * 32767).astype(np.int16), atol=1)


def test_speak_can_start_its_own_server(exported, tmp_path):
    result = run("speak", "Hello.", "--repository", exported("tiny-2.0"), "--seed=1", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    with wave.open(str(tmp_path / "out.wav")) as file:
        assert file.getnframes() > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--voice=absent.wav"], "there is no audio file absent.wav"),
        (["--top-p=2"], "INVALID_ARGUMENT: top_p must be between 0 and 1"),
        ([f"--top-k={2**40}"], "top_k is out of range"),
        (["-o", "out.mp3"], "must end in .wav"),
    ],
)
def test_a_mistake_gets_one_line_and_spares_the_old_file(server, tmp_path, options, message):
    (tmp_path / "out.wav").write_text("earlier take")
    result = run("speak", "Hello.", "--url", server("tiny-2.5").grpc, *options, cwd=tmp_path)
    assert result.returncode == 1 and message in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr
    assert (tmp_path / "out.wav").read_text() == "earlier take"


def test_no_server_is_explained(tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        result = run("speak", "Hello.", f"--url=127.0.0.1:{unused.getsockname()[1]}", cwd=tmp_path)
    assert result.returncode == 1 and "indextts-triton serve" in result.stderr


@pytest.mark.parametrize(
    "text", ['-It\'s "$5", $(shell touch ran) `touch ran`; #100% \\n 你好', "two\nlines"]
)
def test_make_passes_what_was_typed_unchanged(tmp_path, request, text):
    recorder = tmp_path / "bin" / "indextts-triton"
    recorder.parent.mkdir()
    recorder.write_text("#!/usr/bin/env python3\nimport json, sys\nprint(json.dumps(sys.argv[1:]))\n")
    recorder.chmod(0o755)
    (tmp_path / ".installed-server").touch()
    values = [f"VENV={tmp_path}", f"TEXT={text}", "VOICE=~/my $voice.wav", "CHECKPOINT=a b"]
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
