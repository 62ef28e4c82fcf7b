"""The dub command."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from indextts_client.captions.subtitles import timestamp
from testkit.conformance.kit import clip
from testkit.servers import command_after
from testkit.sounds import decode

RATE = 22050
# Greedy with a reward for repeating, every cue has 25 codes, which is a second.
CONTROLS = {
    "max_mel_tokens": 25,
    "diffusion_steps": 1,
    "temperature": 0,
    "repetition_penalty": 0.01,
    "seed": 3,
}


def write(*cues):
    blocks = [
        f"{n}\n{timestamp(a)} --> {timestamp(b)}\n{text}\n\n" for n, (a, b, text) in enumerate(cues, 11)
    ]
    Path("film.srt").write_text("".join(blocks))


def track(*placed, seconds):
    expected = np.zeros(round(seconds * RATE))
    for start, speech in placed:
        expected[round(start * RATE) :][: len(speech.samples)] += speech.samples
    return expected / max(1, np.abs(expected).max())


def heard():
    return decode(Path("dub.wav").read_bytes())[0]


@pytest.fixture
def dub(command, server):
    usual = [f"--{name.replace('_', '-')}={value}" for name, value in CONTROLS.items()]
    return lambda *options: command("dub", "film.srt", *usual, *options, "--url", server("tiny-2.5").grpc)


@pytest.fixture
def speak(client):
    return lambda text="Good morning.", **controls: client.speak(text, **CONTROLS | controls)


def test_cues_start_on_time_are_fitted_where_they_overrun_and_listed_where_they_cannot(dub, speak):
    write(
        (0.5, 2, "<i>Good morning.</i>"),
        (2, 2.7, "Good morning."),
        (3, 3.2, "Good morning."),
        (3.3, 5, "Good morning."),
        (5, 6, "♪"),
    )

    result = dub()

    natural, fitted, fastest = speak(), speak(target_seconds=0.7), speak(duration_factor=0.5)
    assert natural.seconds > 0.9
    expected = track((0.5, natural), (2, fitted), (3, fastest), (3.3, natural), seconds=6)
    np.testing.assert_allclose(heard(), expected, atol=2 / 32767)
    assert result.returncode == 5 and "the fastest is cue 12, at 1.43 times" in result.stdout
    assert re.findall(r"\n  (.*)", result.stderr) == [
        "film.srt, line 10 (cue 13), at 00:00:03,000, is 0.30 s too long for its 0.20 s"
    ]
    assert "cue 15 has no words" in result.stderr
    assert re.findall(r"\n  .*\(cue (\d+)", dub("--max-speed=1.2").stderr) == ["12", "13"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("sheet.csv", 'cue,voice,emotion_vector,seed\n12,b.wav,"0,0.8,0,0,0,0,0,0",5\n'),
        (
            "sheet.csv",
            "\ufeffCue; Voice;Emotion vector;Seed;Notes\r\n;;\r\n11;\r\n12.0;b.wav;0,0.8,0,0,0,0,0,0;5.0;ok",
        ),
        (
            "sheet.jsonl",
            json.dumps({"cue": 12, "voice": "b.wav", "emotion_vector": [0, 0.8] + [0] * 6, "seed": 5}),
        ),
    ],
)
def test_a_sheet_sets_a_cues_voice_emotion_and_seed(dub, speak, name, content):
    write((0, 2, "Good morning."), (2, 4, "Good morning."))
    Path("b.wav").write_bytes(clip("voice_b"))
    Path(name).write_text(content)
    assert dub("--sheet", name).returncode == 0
    second = speak(ref_audio=clip("voice_b"), emo_vector=[0, 0.8] + [0] * 6, seed=5)
    np.testing.assert_allclose(heard(), track((0, speak()), (2, second), seconds=4), atol=2 / 32767)


def test_one_cue_is_taken_again_and_its_old_seed_brings_it_back(dub):
    write((0, 2, "Good morning."), (2, 4, "Good morning."))
    dub()
    first = heard()

    result = dub("--retake=12")
    second = heard()
    assert "Spoke 1; 1 of 2" in result.stdout and re.search(
        r"Cue 12 now has seed \d+; it had 3", result.stdout
    )
    assert (first[: 2 * RATE] == second[: 2 * RATE]).all() and np.abs(first - second).max() > 0.01
    assert "Spoke 0" in dub().stdout and (heard() == second).all()

    Path("sheet.csv").write_text("cue,seed\n12,3\n")
    dub("--sheet=sheet.csv")
    np.testing.assert_allclose(heard(), first, atol=2 / 32767)
    write((1, 3, "Good morning."), (3, 5, "Good evening."))
    assert "Spoke 1; 1 of 2" in dub().stdout


@pytest.mark.parametrize(
    ("sheet", "options", "message"),
    [
        ("cue,seed\n\n1,5", [], "sheet.csv, line 3: there is no cue '1'"),
        ("cue,seed\n11,5\n11,6", [], "line 3: cue 11 is also at sheet.csv, line 2"),
        ("cue,emotion_vector\n11,0,0,0,0,0,0,0,0.5", [], "line 2: it has more cells"),
        ("cue;duration_factor\n11;2,8", [], "from 0.5 to 2.0, not '2,8'"),
        ("cue;seed\n11;7.000", [], "in plain digits, not '7.000'"),
        ("number,voice\n11,Ann", [], "no row that names its columns"),
        ("cue,seed\n11,5", ["--retake=11"], "has its seed here"),
        ("cue", ["--retake=99"], "--retake: there is no cue '99'"),
        ("cue", ["--max-speed=3"], "must be 1 to 2"),
    ],
)
def test_a_mistake_is_told_before_anything_is_spoken(dub, sheet, options, message):
    write((0, 2, "Good morning."))
    Path("sheet.csv").write_text(sheet)
    result = dub("--sheet=sheet.csv", *options)
    assert result.returncode == 1 and message in result.stderr and not list(Path().glob("dub.*"))


@pytest.mark.slow
def test_a_film_of_two_hours_takes_little_more_memory_than_one_of_twelve_minutes(
    server, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    command = command_after("import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))")
    options = [
        "--max-mel-tokens=2",
        "--diffusion-steps=1",
        "--loudness=-23",
        "--url",
        server("tiny-2.5").grpc,
    ]

    def peak_kilobytes(count):
        write(*((3.6 * n, 3.6 * n + 3.5, f'Line {n}. <break time="3s"/>') for n in range(count)))
        printed = subprocess.check_output(
            [*command, "dub", "film.srt", "-o", f"{count}.wav", *options],
            text=True,
            stderr=subprocess.DEVNULL,
        )
        assert f"Spoke {count};" in printed
        return int(re.search(r"VmHWM:\s+(\d+)", printed)[1])

    short, long = peak_kilobytes(200), peak_kilobytes(2000)
    print(f"{short} and {long} kB")
    assert long <= 1.5 * short
