"""The measures of `evaluate`, on speech with known faults. test_pocket.py runs it against a server."""

import argparse
import base64
import json
import re

import numpy as np
import pytest

from indextts_cli.commands import evaluate
from indextts_cli.errors import CommandError
from indextts_cli.evaluation import waveform
from indextts_cli.evaluation.cases import Case, read_cases
from indextts_cli.evaluation.report import Column, Report
from indextts_cli.evaluation.scores import Judge, summarise
from indextts_cli.evaluation.speakers import speaker_model
from indextts_cli.evaluation.takes import Take, read_clip
from indextts_cli.evaluation.words import Listener, language_of
from indextts_cli.options.evaluate import add_evaluate
from testkit import sounds
from testkit.hub_models import whisper_folder
from testkit.paths import CHECKOUT

VOICES = CHECKOUT / "pocket" / "voices"
JOHN, LJSPEECH = VOICES / "john.wav", VOICES / "ljspeech.wav"
SAID = Case("said", "The weather was mild that afternoon, so we walked along the shore.", JOHN)
RATE = 22050
MILD = slice(int(0.64 * RATE), int(1.06 * RATE))
IN_A_VOWEL = int(0.85 * RATE)


def parse(*words):
    add_evaluate(parser := argparse.ArgumentParser())
    return parser.parse_args(map(str, words))


@pytest.fixture(scope="module")
def speech():
    return read_clip(JOHN).samples


@pytest.fixture(scope="module")
def listener():
    return Listener(whisper_folder())


@pytest.fixture(scope="module")
def judge(listener):
    return Judge(listener, None, {}, None)


@pytest.fixture(scope="module")
def good(judge, speech):
    return judge.score(SAID, Take(speech, RATE, joins=[IN_A_VOWEL]))


def test_good_speech_has_no_fault(good):
    assert (good.faults, good.words, good.joins) == (0, 12, 1)
    assert good.longest_silence < 0.6


def test_noise_has_every_word_wrong(judge):
    score = judge.score(SAID, Take(sounds.noise(3).astype(np.float32), RATE))
    assert score.errors >= score.words


def test_a_missing_word_is_noticed(judge, speech):
    score = judge.score(SAID, Take(np.delete(speech, MILD), RATE))
    assert 0 < score.errors < score.words / 2 and "mild" not in score.heard


def test_a_click_is_found_though_no_word_is_wrong(judge, speech):
    clicked = speech.copy()
    clicked[IN_A_VOWEL] += 0.1
    score = judge.score(SAID, Take(clicked, RATE, joins=[RATE // 2, IN_A_VOWEL]))
    assert (score.errors, score.clicks) == (0, [IN_A_VOWEL / RATE])


def test_a_bad_splice_and_a_sudden_end_click(speech):
    assert waveform.has_click(np.delete(speech, slice(IN_A_VOWEL, IN_A_VOWEL + 100)), RATE, IN_A_VOWEL)
    assert waveform.ends_in_click(speech[:IN_A_VOWEL])
    faded = speech[:IN_A_VOWEL] * np.linspace(IN_A_VOWEL / 110, 0, IN_A_VOWEL).clip(max=1)
    assert not waveform.ends_in_click(faded)


@pytest.mark.parametrize("voice", [JOHN, LJSPEECH])
def test_unbroken_speech_clicks_nowhere(voice):
    samples = read_clip(voice).samples
    assert not [at for at in range(0, len(samples), 256) if waveform.has_click(samples, RATE, at)]


def test_silence_and_clipping_are_measured(speech):
    paused = np.insert(speech, IN_A_VOWEL, np.zeros(2 * RATE))
    assert waveform.longest_silence(paused, RATE) == pytest.approx(2, abs=0.03)
    assert waveform.longest_silence(np.zeros(RATE), RATE) == pytest.approx(1, abs=0.03)
    assert waveform.clipped_samples(speech) == 0 < waveform.clipped_samples((3 * speech).clip(-1, 1))


@pytest.mark.parametrize(
    ("text", "heard", "expected"),
    [
        ("Call four, one, six!", "call 416", (0, 4)),
        ("We have 25 apples.", "We have twenty-five apples", (0, 5)),
        ("Close the door.", "Close the the drawer", (2, 3)),
        ("Close the door.", "", (3, 3)),
        ("别忘了带伞。", "別忘了帶傘", (0, 5)),
        ("用 Triton 部署", "用triton不署", (1, 4)),
        ("मेरे पास किताबें हैं।", "मेरा पास किताबें हैं", (1, 4)),
    ],
)
def test_errors_count_words_or_characters_and_not_spelling(listener, text, heard, expected):
    assert listener.errors(text, heard, language_of(text)) == expected


@pytest.mark.slow
def test_speech_longer_than_whispers_window_is_heard_to_its_end(listener, speech):
    long = np.concatenate([read_clip(LJSPEECH).samples, np.zeros(28 * RATE, np.float32), speech])
    assert listener.hear(Take(long, RATE).for_judges(), "en").lower().count("afternoon") == 2


def test_an_x_vector_model_in_a_folder_finds_the_clip_itself_nearest(listener, speech, tmp_path):
    import torch
    from transformers import Wav2Vec2FeatureExtractor, WavLMConfig, WavLMForXVector

    torch.manual_seed(0)
    widths = {"hidden_size": 48, "intermediate_size": 8, "conv_dim": [8] * 7, "tdnn_dim": [8] * 5}
    WavLMForXVector(WavLMConfig(num_hidden_layers=1, **widths)).save_pretrained(tmp_path)
    Wav2Vec2FeatureExtractor().save_pretrained(tmp_path)
    judge = Judge(listener, speaker_model(str(tmp_path)), {v: read_clip(v) for v in (JOHN, LJSPEECH)}, None)
    own, other = (judge.score(Case("", SAID.text, voice), Take(speech, RATE)) for voice in (JOHN, LJSPEECH))
    assert own.similarity == pytest.approx(1) and other.similarity < own.similarity
    assert (own.nearest, other.nearest, summarise([own, other])["nearest"]) == (True, False, 0.5)


def test_the_report_is_whole_in_itself_and_keeps_text_as_text(judge, good, speech):
    nothing = Take(np.zeros(0, np.float32), RATE, cut_off=True)
    cases = [SAID, Case("<i>", "<script>alert(1)</script>")]
    column = Column("<b>", [Take(speech, RATE), nothing], [good, judge.score(cases[1], nothing)])
    report = Report({"List": "<u>"}, cases, [column])
    page = report.html(show=2)
    assert not re.search("<(script|[biu])>", page)
    assert page.index("&lt;script&gt;") < page.index(SAID.text)  # The worst comes first.
    assert SAID.text not in report.html(show=1)
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert [source.split(";")[0] for source in sources] == ["data:image/jpeg", "data:audio/flac"] * 2
    assert base64.b64decode(sources[-1].split(",")[1]).startswith(b"fLaC")
    assert json.loads(report.json())["settings"]["<b>"]["summary"]["cut_off"] == 1


def test_every_form_of_a_seed_tts_line_is_read(tmp_path):
    clip, recording = tmp_path / "clip.wav", tmp_path / "true.wav"
    for path in (clip, recording):
        path.touch()
    lines = [
        "a|One.",
        "b|Two.|clip.wav",
        "",
        "c|Said.|clip.wav|Three.",
        "d||clip.wav|Four.|true.wav",
        "e|Five.",
    ]
    (tmp_path / "meta.lst").write_text("\r\n".join(lines), encoding="utf-8-sig")
    assert read_cases(tmp_path / "meta.lst", [JOHN, LJSPEECH]) == [
        Case("a", "One.", JOHN),
        Case("b", "Two.", clip),
        Case("c", "Three.", clip),
        Case("d", "Four.", clip, recording),
        Case("e", "Five.", LJSPEECH),
    ]


def test_the_shipped_list_has_english_and_chinese():
    assert {language_of(case.text) for case in read_cases(parse().list, [])} == {"en", "zh"}


def test_a_setting_may_have_its_own_server_and_controls():
    given = parse(
        "--url=a:1", "--setting", "x", "--setting", "y", "url=b:2", "stream=true", "cfg_rate=0", "seed=3"
    )
    first, second = evaluate.settings_of(given)
    assert (first.url, first.stream, first.controls["seed"]) == ("a:1", False, 0)
    assert (second.url, second.stream) == ("b:2", True)
    assert second.controls == {"seed": 3, "lang": None, "cfg_rate": 0}


@pytest.mark.parametrize(
    ("listed", "words", "message"),
    [
        ("\n", [], "has no sentences"),
        ("a|Hi.\nHello.", [], "line 2: a line has 2 to 5 fields"),
        ("a|...", [], "line 1: there is nothing to speak"),
        ("a|Hi.|absent.wav", [], "line 1: there is no audio file"),
        ("a|Hi.|meta.lst", [], "cannot be read as audio"),
        ("a|Hi.", ["--setting", "stream=true"], "takes a name and then KEY=VALUE"),
        ("a|Hi.", ["--setting", "x", "--setting", "x"], "a name of its own"),
        ("a|Hi.", ["--setting", "x", "stream=yes"], "true or false"),
        ("a|Hi.", ["--setting", "x", "top_q=1"], "no control called 'top_q'"),
        ("a|Hi.", ["--setting", "x", "top_k=many"], "top_k must be a whole number"),
        ("a|Hi.", ["--whisper", "/absent/model"], "cannot load /absent/model; --whisper names another"),
    ],
)
def test_a_mistake_is_named_before_any_server_is_started(tmp_path, listed, words, message):
    (tmp_path / "meta.lst").write_text(listed)
    arguments = parse("--list", tmp_path / "meta.lst", "--repository", tmp_path / "absent", *words)
    with pytest.raises(CommandError, match=re.escape(message)):
        evaluate.run(arguments)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(evaluate, "find_spec", lambda name: name != "jiwer")
    with pytest.raises(CommandError, match=r"evaluate extra \(jiwer is missing\)"):
        evaluate.run(parse())
