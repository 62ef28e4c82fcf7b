"""Files as people have them, from tests/data/files. Their right results are model-labelled."""

import json
import shutil
from pathlib import Path

import av
import numpy as np
import pytest

from indextts_cli.bulk.cue_sheet import DubOptions, read_spoken_cues
from indextts_cli.errors import CommandError
from indextts_cli.files.chapters import divide, prose_of
from indextts_cli.files.user_paths import Inputs
from indextts_runtime.errors import SetupError
from indextts_runtime.text.normalize.glossary import parse_glossary, read_glossary
from testkit.conformance.kit import clip
from testkit.gateways import QUICK, QUICK_OPTIONS
from testkit.paths import CHECKOUT
from testkit.sounds import decode, true_peak
from tests.support.text import said

FILES = CHECKOUT / "tests/data/files"
TTML = """<tt xmlns="http://www.w3.org/ns/ttml"><body><div>
<p begin="10:00:01.000" end="10:00:03.000">Good<br/><span>morning.</span></p></div></body></tt>"""


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    shutil.copytree(FILES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def cues(name, sheet=None, encoding=None, speakers=(), start=None, run_on=0, skip_notes=False):
    options = DubOptions(
        {}, encoding, sheet and Path(sheet), [], speakers, start, run_on, skip_notes, 2, Inputs()
    )
    return read_spoken_cues(Path(name), options)[0]


@pytest.mark.parametrize(
    ("name", "last", "count", "told"),
    [
        ("eucjp.srt", "窓を開けて下さい。", 2, "read as EUC-JP"),
        ("cp1251.srt", "Хорошо, пока", 2, "read as Windows-1251"),
        ("cp1252-apostrophe.srt", "I don’t see it.", 2, "read as Windows-1252"),
        ("gbk-trad.srt", "火車已經到站了，請開門。", 2, "read as GB18030"),
        ("tags.srt", "Good morning my friend.", 1, ""),
        ("zero.srt", "Good morning.", 1, ""),
        ("film.ass", "Hello again.", 2, "can give a voice to John, Narrator"),
    ],
)
def test_subtitles_are_read(capsys, name, last, count, told):
    found = cues(name)
    message = capsys.readouterr().err
    assert (found[-1].text, len(found)) == (last, count) and told in message and bool(told) == bool(message)


def test_rolling_captions_are_said_once_and_a_stray_paragraph_is_left_out(capsys):
    assert [(x.text, x.cue.start) for x in cues("rolling.vtt")] == [
        ("good morning friend", 0),
        ("open the door", 2),
    ]
    assert [x.text for x in cues("stray.vtt")] == ["Good morning.", "Hello."]
    assert "line 6: this text belongs to no cue" in capsys.readouterr().err
    Path("no.srt").write_text("00:01,000 --> 00:02,000\nNo.\n\n00:02,000 --> 00:03,000\nNo.\n")
    assert [x.text for x in cues("no.srt")] == ["No.", "No."]


@pytest.mark.parametrize("encoding", [None, "cp1252"])
def test_each_file_has_its_own_encoding(encoding):
    assert cues("utf8.srt", encoding=encoding)[0].text == "It’s the café."
    assert cues("utf8.srt", "cp1252-sheet.csv", encoding)[0].text == "It’s the door."


@pytest.mark.parametrize("name", ["voices.vtt", "film.ass", "labels.srt"])
def test_a_speaker_is_given_a_voice_once(name):
    Path("labels.srt").write_text(
        "00:01,000 --> 00:02,000\nJOHN: Good morning.\n\n00:03,000 --> 00:04,000\nNarrator: Hi."
    )
    Path("cast.csv").write_text("Cast list\n\nSpeaker;Voice;Duration factor\nNarrator;Ann;1,2\n")
    found = cues(name, "cast.csv", speakers=["john=Ben"])
    assert [x.controls for x in found] == [{"voice": "Ben"}, {"voice": "Ann", "duration_factor": 1.2}]
    assert found[0].text == "Good morning."


def test_a_second_speakers_label_is_not_read_aloud(capsys):
    Path("two.srt").write_text(
        "00:01,000 --> 00:02,000\n- ANN: Hi.\n- BOB: Hello.\n\n00:03,000 --> 00:04,000\nBOB: I told\nAnn: go."
    )
    found = cues("two.srt", speakers=["Ann＝Eve", "Bob="])
    assert [(x.text, x.controls) for x in found] == [
        ("Hi. Hello.", {"voice": "Eve"}),
        ("I told Ann: go.", {}),
    ]
    assert "BOB speaks later in cue 1" in capsys.readouterr().err


def test_sheets_are_read_as_spreadsheets_save_them(capsys):
    afraid = [0, 0, 0, 0.6, 0, 0, 0, 0]
    assert cues("film.srt", "excel.csv")[1].controls == {
        "voice": "Narrator",
        "emo_vector": afraid,
        "duration_factor": 1.1,
    }
    assert [x.controls.get("voice") for x in cues("film.srt", "studio.csv")] == [
        "Narrator",
        "John",
        None,
        None,
    ]
    assert capsys.readouterr().err.count("ignoring the columns Character, Start, End.") == 1
    Path("commas.csv").write_text("cue\temotion_vector\n1\t0; 0; 0; 0,6; 0; 0; 0; 0\n")
    assert cues("film.srt", "commas.csv")[0].controls == {"emo_vector": afraid}


def test_notes_timecodes_and_running_on():
    assert [len(cues("film.srt", skip_notes=skips)) for skips in (False, True)] == [4, 3]
    assert [cues("gap.srt", run_on=most)[0].seconds for most in (0, 2, float("inf"))] == [0.7, 2.7, 8.9]
    Path("film.ttml").write_text(TTML)
    assert [(x.text, x.cue.start) for x in cues("film.ttml")] == [("Good morning.", 1)]
    assert cues("film.ttml", start=35998)[0].cue.start == 3
    with pytest.raises(CommandError, match="starts before the track"):
        cues("film.srt", start=4)


def test_a_format_that_is_not_read_is_refused_by_its_name(command):
    assert "an Excel workbook" in command("dub", "film.srt", "--sheet=cast.xlsx").stderr
    assert "an EPUB book" in command("speak", "--file=book.epub").stderr


def test_a_chapter_is_its_prose_and_keeps_the_servers_own_markup():
    paragraphs = prose_of(Path("ch1.md").read_text(), ".md").split("\n\n")
    assert paragraphs == ["One", "Good morning, my friend.", "The train is here.", "The friend is little."]
    assert prose_of(Path("c.xhtml").read_text(), ".xhtml") == "One\n\nGood morning."
    own = 'A <bass|B AE1 S> <break time="1s"/> & more.'
    assert prose_of(own, ".md") == prose_of(f"<p>{own}", ".html") == own


@pytest.mark.parametrize(
    "text", ["Some words here.\n\n" * 3000, "Mr. Green came early. " * 3000, "好" * 50_000]
)
def test_a_long_text_is_divided_where_it_ends_something(text):
    parts = list(divide(text))
    assert "".join(parts) == text and max(map(len, parts)) <= 20_000 and {x[:4] for x in parts} == {text[:4]}


def test_prose_and_glossaries():
    assert said(Path("prose.txt").read_text()).lower() == (
        "mister and missus green came. she said, 'no. twenty is enough.'"
    )
    only_capitals = parse_glossary("US: {reading: people, case_sensitive: true}")
    assert said("Please call us in the US.", glossary=only_capitals) == "Please call us in the people."
    for name, text in [("glossary-lang.yaml", "Nguyen came"), ("glossary-apostrophe.yaml", "O’Neil came")]:
        assert said(text, glossary=read_glossary(Path(name))) == "friend came"
    with pytest.raises(SetupError, match="Terms belong at the top level"):
        read_glossary(Path("glossary-nested.yaml"))


@pytest.fixture
def run(command, server):
    return lambda *arguments: command(*arguments, *QUICK_OPTIONS, "--url", server("tiny-2.5").grpc)


def test_a_chapter_of_any_length_has_subtitles_on_one_clock(run, monkeypatch):
    monkeypatch.setattr("indextts_cli.files.chapters.MAX_CHARACTERS", 44)
    assert run("speak", "--file=ch1.md", "--subtitles=out.srt").returncode == 0
    first, second = cues("out.srt")
    assert (first.text, second.text) == (
        "One Good morning, my friend.",
        "The train is here. The friend is little.",
    )
    assert second.cue.start == pytest.approx(first.cue.end + 0.2, abs=0.002)
    assert second.cue.end == pytest.approx(len(decode(Path("out.wav").read_bytes())[0]) / 22050, abs=0.002)


def test_upstreams_emotion_options(run, client):
    Path("b.wav").write_bytes(clip("voice_b"))
    lines = [{"text": "One."}, {"text": "One.", "emotion_audio": "b.wav"}]
    Path("lines.jsonl").write_text("\n".join(map(json.dumps, lines)))
    run(
        "batch",
        "--batch-file=lines.jsonl",
        "--output-dir=o",
        "--emotion-vector=0,0.8,0,0,0,0,0,0",
        "--emotion-weight=0.5",
    )
    for number, emotion in enumerate([{"emo_vector": [0, 0.8] + [0] * 6}, {"emo_audio": clip("voice_b")}], 1):
        expected = client.speak("One.", seed=3, emo_alpha=0.5, **QUICK, **emotion).samples
        np.testing.assert_allclose(
            decode(Path(f"o/000{number}.wav").read_bytes())[0], expected, atol=2 / 32767
        )
    assert "only one of" in run("speak", "Hi.", "--emotion-text=Glad", "--emotion-audio=b.wav").stderr


def test_delivery_for_an_audiobook_shop(run):
    assert run("speak", "Hi.", "-o", "a.mp3", "--bit-rate=192k", "--peak=-3", "--loudness=-8").returncode == 0
    with av.open("a.mp3") as file:
        assert (file.streams.audio[0].bit_rate, file.streams.audio[0].rate) == (192_000, 44100)
    assert -6 < 20 * np.log10(np.abs(decode(Path("a.mp3").read_bytes())[0]).max()) <= -3
    run("speak", "Hi.", "--peak=-20")
    assert -20.5 < true_peak(decode(Path("out.wav").read_bytes())[0]) <= -20
    assert (
        "for mp3 at 22050 Hz"
        in run("speak", "Hi.", "-o", "a.mp3", "--bit-rate=192", "--sample-rate=22050").stderr
    )


def test_tags_that_a_translator_has_spaced_out_are_dropped():
    Path("spaced.srt").write_text("1\n00:00:01,000 --> 00:00:03,000\n< i >Good< / i > if a < b.\n")
    assert cues("spaced.srt")[0].text == "Good if a < b."
