"""The batch command."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from testkit.conformance.kit import clip
from testkit.gateways import QUICK, QUICK_OPTIONS
from testkit.servers import COMMAND, wait_for
from testkit.sounds import decode

OK = {"text": "Fine.", "output": "fine.wav"}


def write(*lines, path="batch.jsonl"):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text("\n".join(line if isinstance(line, str) else json.dumps(line) for line in lines))


def samples(path):
    return decode(Path(path).read_bytes())[0]


def assert_same(heard, speech):
    np.testing.assert_allclose(heard, speech, atol=2 / 32767)


@pytest.fixture
def batch(command, server):
    return lambda *options: command("batch", *options, *QUICK_OPTIONS, "--url", server("tiny-2.5").grpc)


def test_each_line_gets_what_it_asks_for_with_paths_from_the_file(batch, client, tmp_path):
    (folder := tmp_path / "job").mkdir()
    (folder / "b.wav").write_bytes(clip("voice_b"))
    (tmp_path / "a.wav").write_bytes(clip("voice_a"))
    (folder / "two.txt").write_bytes("你好。\r\n".encode("gb18030"))
    lines = [
        {"text": "One.", "output": "out/1.wav", "emotion_weight": "0.5"},
        {
            "text_file": "two.txt",
            "voice": "b.wav",
            "output": "2.flac",
            "emotion_vector": "0.1,0,0.7,0,0,0,0,0",
        },
        {
            "text": "Three.",
            "output": "3.wav",
            "emotion_audio": "b.wav",
            "seed": 8,
            "duration_factor": 1.5,
            "lang": "es",
        },
    ]
    (folder / "lines.jsonl").write_bytes("\r\n\r\n".join(map(json.dumps, lines)).encode("utf-16"))
    calm = [0] * 7 + [1]

    result = batch("--batch-file=job/lines.jsonl", "--voice=a.wav", "--emo-vector", *calm)

    assert result.returncode == 0 and "Spoke 3" in result.stdout
    usual = QUICK | {"seed": 3, "ref_audio": clip("voice_a")}
    for name, text, controls in [
        ("out/1.wav", "One.", {"emo_vector": calm, "emo_alpha": 0.5}),
        ("2.flac", "你好。", {"ref_audio": clip("voice_b"), "emo_vector": [0.1, 0, 0.7, 0, 0, 0, 0, 0]}),
        ("3.wav", "Three.", {"emo_audio": clip("voice_b"), "seed": 8, "duration_factor": 1.5, "lang": "es"}),
    ]:
        assert_same(samples(folder / name), client.speak(text, **usual | controls).samples)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("# a comment", 1, "not one JSON object"),
        ("[1]", 1, "must be one JSON object"),
        ('{"text": "a", "voice": "C:\\me.wav"}', 1, "each backslash twice"),
        ('{"text": "a", "text": "b"}', 1, "'text' is given twice"),
        ({"txet": "a"}, 1, "did you mean 'text'"),
        ({"text_file": "t.txt"}, 1, "exactly one of text and text_file"),
        ({"text": None, "text_file": "absent.txt"}, 2, "cannot read absent.txt"),
        ({"text": " "}, 1, "not empty"),
        ({"text": "?!"}, 1, "nothing to speak"),
        ({"text": "a" * 20_001}, 1, "at most 20,000"),
        ({"output": None}, 1, "give an output"),
        ({"output": "sub/../fine.wav"}, 1, "also the output of batch.jsonl, line 1"),
        ({"output": "x.doc"}, 1, "must end in .wav"),
        ({"output": "me.wav", "voice": "me.wav"}, 1, "used as a clip"),
        ({"output": "me.wav"}, 1, "--force replaces it"),
        ({"voice": "absent.wav"}, 2, "no audio file absent.wav"),
        ({"voice": "batch.jsonl"}, 1, "not an audio file"),
        ({"voice": "nobody"}, 2, "neither a file nor a registered voice"),
        ({"emotion_text": "Glad"}, 2, "--emotion-text"),
        ({"emotion_text": "Glad", "emotion_audio": "me.wav"}, 1, "only one of"),
        ({"emotion_vector": [0.5] * 8}, 1, "at most 0.8"),
        ({"emotion_vector": "1,2"}, 1, "must be 8 numbers"),
        ({"emotion_weight": 1}, 1, "emotion_weight needs"),
        ({"seed": 1.5}, 1, "whole number"),
        ({"silence_after_ms": 5}, 1, "only for --concat"),
    ],
)
def test_a_mistake_names_its_line_before_anything_is_spoken(batch, tmp_path, line, status, message):
    (tmp_path / "me.wav").write_bytes(clip("voice_a"))
    write(OK, "", line if isinstance(line, str) else {"text": "Hi.", "output": "hi.wav"} | line)
    result = batch("batch.jsonl")
    assert (
        result.returncode == status and "batch.jsonl, line 3: " in result.stderr and message in result.stderr
    )
    assert {path.name for path in tmp_path.iterdir()} == {"batch.jsonl", "me.wav"}


def test_all_mistakes_are_told_at_once_and_a_dry_run_needs_no_server(command, tmp_path):
    write("{", OK, {"text": "Hi."})
    result = command("batch", "batch.jsonl", "--dry-run")
    assert [line.split(": ")[1] for line in result.stderr.splitlines()] == [
        "batch.jsonl, line 1",
        "batch.jsonl, line 3",
    ]
    write(OK)
    assert (
        command("batch", "batch.jsonl", "--dry-run").returncode == 0 and not (tmp_path / "fine.wav").exists()
    )


def test_no_server_is_status_3(command, monkeypatch):
    monkeypatch.setattr("indextts_cli.commands.arguments.BULK_RETRIES", 0)
    write(OK)
    assert command("batch", "batch.jsonl").returncode == 3


def test_a_second_run_speaks_only_what_failed_or_changed(batch, client, forgets_voices):
    client.register_voice("Teller", clip("voice_a"))
    lines = [
        {"text": "One."},
        {"text": "Two.", "voice": "teller"},
        {"text": "Three.", "lang": "klingon"},
        {"text": "Four."},
    ]
    options = ["batch.jsonl", "--output-dir=out", "--output-prefix=p", "--concurrency=1"]
    write(*lines)
    result = batch(*options)
    assert result.returncode == 1 and "line 3: lang must be" in result.stderr
    assert sorted(path.name for path in Path("out").glob("*.wav")) == ["p-0001.wav", "p-0002.wav"]

    write(*lines[:2], {"text": "Three."}, lines[3])
    assert "Spoke 2; 2 of 4" in batch(*options).stdout
    client.register_voice("Teller", clip("voice_b"))
    Path("out/p-0004.wav").unlink()
    assert "Spoke 1; 3 of 4" in batch(*options).stdout and Path("out/p-0004.wav").exists()

    Path("out/p-0001.wav").write_text("edited by hand")
    assert batch(*options).returncode == 1 and Path("out/p-0001.wav").read_text() == "edited by hand"
    assert "Wrote 1 again" in batch(*options, "--force").stdout and len(samples("out/p-0001.wav"))


def test_lines_run_side_by_side_and_a_killed_run_resumes(batch, server):
    running = server("tiny-2.5")
    write(*[{"text": f"Line {number}."} for number in range(24)])
    options = ["batch.jsonl", "--output-dir=out", "--concurrency=4"]
    wait_for(running.is_idle)
    with subprocess.Popen([*COMMAND, "batch", *options, *QUICK_OPTIONS, "--url", running.grpc]) as process:
        wait_for(lambda: running.metric("indextts_requests_pending") > 1)
        wait_for(lambda: list(Path("out").glob("*.wav")))
        process.kill()
    done = len(list(Path("out/.indextts-takes").glob("*.npz")))
    assert done < 24 and f"Spoke {24 - done}; {done} of 24" in batch(*options).stdout
    assert all(len(samples(f"out/{number:04}.wav")) for number in range(1, 25))


def test_concat_joins_in_order_with_the_silences(batch, client):
    write({"text": "One.", "silence_after_ms": 300}, {"text": "Two."})
    assert batch("batch.jsonl", "--concat", "-o", "all.wav").returncode == 0
    one, two = (client.speak(text, seed=3, **QUICK).samples for text in ("One.", "Two."))
    assert_same(samples("all.wav"), np.concatenate([one, np.zeros(6615), two]))

    write({"text": "Two."}, {"text": "One."})
    assert "Spoke 0" in batch("batch.jsonl", "--concat", "-o", "all.wav").stdout
    assert_same(samples("all.wav"), np.concatenate([two, one]))


def test_progress_of_format_1_is_resumed(command, request, tmp_path, monkeypatch):
    """With no server, so this passes only if nothing has to be spoken again."""
    monkeypatch.setattr("indextts_cli.commands.arguments.BULK_RETRIES", 0)
    shutil.copytree(request.config.rootpath / "tests/data/progress-v1", tmp_path, dirs_exist_ok=True)
    assert "Spoke 0; 1 of 1" in command("batch", "batch.jsonl", "--max-mel-tokens=2").stdout
    assert "Spoke 0; 1 of 1" in command("dub", "cues.srt", "--max-mel-tokens=2").stdout
    assert np.abs(samples("dub.wav")).max() > 0.01
