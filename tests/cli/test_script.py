"""A dialogue as people type it, through `speak --script` and `batch`."""

import json
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from indextts_cli.bulk.dialogue import dialogue_rows
from indextts_cli.bulk.rows import Problems
from indextts_cli.bulk.speakers import Cast
from indextts_cli.files.chapters import divide, prose_of
from indextts_cli.takes.levels import gains_of
from indextts_client.errors import Unreachable
from indextts_protocol.direction.turns import find_turns
from testkit.conformance.kit import clip
from testkit.gateways import QUICK, QUICK_OPTIONS
from testkit.sounds import decode, tone
from tests.support.emotions import vector

RATE = 22050
PLAIN = "Ann: Hello.\nBob (angry): Leave!\nAnn: It is 10:30.\n"
ANGRY = '<emotion name="angry">Leave!</emotion>'
SPEECHES = [("Ann", "Hello."), ("Bob", ANGRY), ("Ann", "It is 10:30.")]
CAST = ["--speaker=Ann=a.wav", "--speaker", "bob=b.wav"]


@pytest.fixture
def read(tmp_path):
    def speeches(text):
        (tmp_path / "script.txt").write_bytes(text.encode())
        problems = Problems()
        rows = list(
            dialogue_rows(tmp_path / "script.txt", None, Cast(["Ann=a", "Bob=b", "2nd Guard=c"]), problems)
        )
        problems.check()
        return [(row.values.get("speaker"), row.values["text"]) for row in rows]

    return speeches


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "[Ann] Hello.\n[Bob (angry)] Leave!\n[ann]: It is 10:30.",
        "【Ann】Hello.\r\n\r\n【Bob】（angry）Leave!\r\n\r\n［Ann］It is 10:30.\r\n",
        "Ann：Hello.\nBob（angry）：Leave!\nAnn\u00a0: It is 10:30.",
        "**Ann:** Hello.\n\n**Bob** (angry): Leave!\n\n**Ann**: It is 10:30.",
        "- Ann: Hello.\n- Bob: *(angry)* Leave!\n- Ann:It is 10:30.",
        "1. Ann: Hello.\n2. Bob [angry]: Leave!\n3) ANN: It is 10:30.",
        "Ann\tHello.\nBob\t[angry] Leave!\nAnn\tIt is 10:30.",
        "Ann:\nHello.\n\nBob (angry):\n\n  Leave!\n\n[Ann]\nIt is 10:30.",
        "      Ann\n  Hello.\n\n      Bob\n    (angry)\n  Leave!\n\n      ANN (CONT'D)\n  It is 10:30.",
        "Ann - Hello.\nBob (angry) — Leave!\nAnn – It is 10:30.",
        "\ufeff  Ann: Hello.  \n---\n\u200b\x1b[1mBob\x1b[0m (angry): Leave!\r    Ann: It is 10:30.",
    ],
)
def test_every_way_to_type_it_gives_the_same_speeches_and_no_remark(read, capsys, text):
    assert read(text) == SPEECHES and not capsys.readouterr().err


def test_cues_become_direction_and_other_brackets_stay_words(read):
    (_, changing), (_, described), (_, chinese), (_, aside) = read(
        'Ann (sad, slowly): Why? (angry) Leave!\nBob (tired, but "glad"): Hi.\n'
        "小明（生气地）：走！\n2nd Guard: Go (for now)."
    )
    assert changing == f'<emotion name="sad"><prosody rate="slow">Why?</prosody></emotion> {ANGRY}'
    assert find_turns(described)[0].direction.emotion.description == 'tired, but "glad"'
    assert list(find_turns(chinese)[0].direction.emotion.weights) == vector(angry=0.8)
    assert aside == "Go (for now)."


def test_a_line_without_a_speaker_is_never_judged_in_silence(read, capsys):
    text = "The Door\n# Scene 1\nAnn: Hello, and\nlisten: see\nhttps://example.org.\n(A door slams.)\n\n"
    text += "[laughs]\nShe left.\nBob: Read this.\n  Note: it is new.\nHe sat! Ann: Oh."
    assert read(text) == [
        (None, "The Door"),
        ("Ann", "Hello, and\nlisten: see\nhttps://example.org."),
        ("Ann", "She left."),
        ("Bob", "Read this.\nNote: it is new.\nHe sat! Ann: Oh."),
    ]
    assert [line.partition("script.txt, ")[2] for line in capsys.readouterr().err.splitlines()] == [
        "line 1: no speaker is named, so --voice speaks",
        "line 2: a heading or a comment is not spoken",
        "lines 4, 9, 11, 12: no speaker is named, so the one before goes on",
        "lines 6, 8: a stage direction is not spoken",
        "line 12: a name within a line is read aloud; give each speaker a line",
    ]


@pytest.fixture
def run(command, server):
    Path("a.wav").write_bytes(clip("voice_a"))
    Path("b.wav").write_bytes(clip("voice_b"))
    return lambda *options: command(*options, *QUICK_OPTIONS, "--url", server("tiny-2.5").grpc)


def samples(path):
    return decode(Path(path).read_bytes())[0]


def test_a_script_is_its_lines_with_gaps_and_one_is_revised_alone(run, client):
    Path("scene.txt").write_text(PLAIN + "Ann: Go.\n")
    Path("out.wav").write_text("speak replaces this")
    speak = ["speak", "--script=scene.txt", *CAST, "--subtitles=out.vtt"]
    assert "4 to speak" in run(*speak, "--dry-run", "--force").stdout and not Path("out.takes").exists()
    assert run(*speak).stdout.startswith("Spoke 4; 0 of 4")
    lines = [
        ("Hello.", "a.wav", 400),
        ("Leave!", "b.wav", 400),
        ("It is 10:30.", "a.wav", 200),
        ("Go.", "a.wav", 0),
    ]
    expected = []
    for text, voice, gap in lines:
        emotion = vector(angry=0.8) if voice == "b.wav" else None
        expected += [
            client.speak(text, ref_audio=voice, emo_vector=emotion, seed=3, **QUICK).samples,
            np.zeros(RATE * gap // 1000),
        ]
    np.testing.assert_allclose(samples("out.wav"), np.concatenate(expected), atol=1e-3)
    assert "\n<v Bob>Leave!\n" in Path("out.vtt").read_text()

    Path("scene.txt").write_text(PLAIN.replace("angry", "sad") + "Ann: Go.\n")
    result = run(*speak)
    assert (
        "Spoke 1; 3 of 4" in result.stdout
        and "line 2 is spoken, because its text and direction" in result.stderr
    )
    assert "Spoke 1; 3 of 4" in run(*speak, "--retake=3").stdout
    before = samples("out.wav")
    result = run(*speak, "--speaker-silence=0", "--level-voices", "--subtitles=out.srt", "--subtitle-names")
    assert "Spoke 0" in result.stdout and len(before) - len(samples("out.wav")) == 2 * RATE * 0.4
    assert not np.allclose(samples("out.wav")[:5000], before[:5000], atol=1e-3)
    cues = [line for line in Path("out.srt").read_text().splitlines() if line.endswith((".", "!"))]
    assert cues == ["Ann: Hello.", "Bob: Leave!", "Ann: It is 10:30.", "Go."]


def test_what_only_looks_like_a_speaker_stops_the_run_before_anything_is_spoken(run):
    Path("scene.txt").write_text("Ann: Hello.\nNote: the door is open.\nAnne: Bye.\nNote: again.\n")
    result = run("speak", "--script=scene.txt", *CAST)
    assert result.returncode == 2 and not Path("out.wav").exists()
    assert "bob=b.wav: no line has this speaker" in result.stderr and result.stderr.count("has no voice") == 2
    assert 'line 2: Note has no voice; give --speaker "Note=VOICE". If that is no speaker' in result.stderr
    for options, message in [
        (["speak", "--script=scene.txt", "--speaker=Ann"], "must be NAME=VOICE"),
        (["speak", "--script=scene.txt", *CAST, "-o", "b.wav"], "is used as a clip"),
        (["speak", "Hi.", *CAST], "are for --script"),
        (["batch", "--script=scene.txt"], "needs --concat"),
    ]:
        assert message in run(*options).stderr


def test_batch_takes_a_speaker_and_notices_a_new_voice_that_a_text_names(run, client, forgets_voices):
    client.register_voice("Eve", clip("voice_a"))
    lines = [
        {"speaker": "Eve", "text": "One."},
        {"speaker": "Ann", "text": 'Two. <voice name="Eve">Three.</voice>'},
        {"speaker": "Guest", "voice": "b.wav", "text": "Four."},
    ]
    Path("job.jsonl").write_text("\n".join(map(json.dumps, lines)))
    batch = ["batch", "job.jsonl", "--speaker=Ann=b.wav", "--concat", "-o", "all.wav", "--subtitles=vtt"]
    assert run(*batch).returncode == 0
    cues = [line for line in Path("all.vtt").read_text().splitlines() if line.startswith("<v")]
    assert cues == ["<v Eve>One.", "<v Ann>Two.", "<v Eve>Three.", "<v Guest>Four."]
    client.register_voice("Eve", clip("emotion"))
    assert "Spoke 2; 1 of 3" in run(*batch).stdout


def test_read_shows_each_turn_with_no_server(command, monkeypatch):
    monkeypatch.delenv("INDEXTTS_URL")
    monkeypatch.setattr("indextts_cli.commands.read._ask", mock.Mock(side_effect=Unreachable("no server")))
    assert (
        command("read", '<voice name="a">I have 5</voice><voice name="b">我有5个</voice>').stdout
        == "I have five\n我有五个\n"
    )


def test_each_speaker_gets_one_gain_for_all_their_lines():
    sound = tone(1, RATE).astype(np.float32)
    gains = gains_of(
        [("Ann", sound), ("Bob", sound / 10), ("Ann", sound), ("Cy", sound[:2205]), ("Di", 0 * sound)]
    )
    assert [gains[name] / gains["Ann"] for name in ("Bob", "Cy")] == pytest.approx(
        [10, 1], rel=0.03
    ) and gains["Di"] == 1


@pytest.mark.parametrize("suffix", [".txt", ".md", ".html"])
def test_direction_outlasts_a_chapters_markup_and_its_division_into_requests(suffix):
    turn = '<voice name="Ann Lee"><mstts:express-as style="sad">{}</mstts:express-as></voice> '
    text = turn.format("word " * 5000) + turn.format("word") * 400
    parts = list(divide(prose_of(text, suffix)))
    turns = [turn for part in parts for turn in find_turns(part)]
    assert max(map(len, parts)) <= 20_000 and "".join(each.text for each in turns).split() == ["word"] * 5400
    assert {(each.direction.voice, each.direction.emotion.weights[2]) for each in turns} == {("Ann Lee", 0.8)}
