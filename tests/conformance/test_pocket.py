"""The pocket checkpoint, exported and served like any other, really speaks."""

import json

import numpy as np
import pytest

from indextts_cli.evaluation.waveform import has_click
from testkit.hub_models import whisper_folder
from testkit.paths import CHECKOUT
from testkit.servers import Speech, run

POCKET = CHECKOUT / "pocket"
VOICES = {name: POCKET / "voices" / f"{name}.wav" for name in ("john", "ljspeech")}
SENTENCE = "Good morning, my friend. Please open the window and bring 12 green apples."
RATE = 22050


@pytest.fixture
def pocket(server):
    return server("pocket")


def evaluate(server, folder, *options):
    files = ["--json", folder / "report.json", "--output", folder / "report.html"]
    models = ["--whisper", whisper_folder(), "--speaker-model=none"]
    result = run("evaluate", "--url", server.grpc, *files, *models, *options)
    assert result.returncode == 0, result.stderr
    settings = json.loads((folder / "report.json").read_bytes())["settings"]
    return {name: setting["summary"] for name, setting in settings.items()}


def bass_share(audio):
    """Gives the share of the power under 140 Hz, which holds the man's pitch and not the woman's."""
    power = np.abs(np.fft.rfft(audio)) ** 2
    return power[np.fft.rfftfreq(len(audio), 1 / RATE) < 140].sum() / power.sum()


def test_the_checkpoint_is_at_most_20_mb():
    sizes = [path.stat().st_size for path in (POCKET / "checkpoint").rglob("*") if path.is_file()]
    assert 0 < sum(sizes) <= 20e6


@pytest.mark.slow
def test_whisper_understands_it_whole_and_streamed_but_not_cut_off(pocket, tmp_path):
    (tmp_path / "meta.lst").write_text(f"a|{SENTENCE}\nb|{SENTENCE}")
    voices = [f"--voice={path}" for path in VOICES.values()]
    settings = "--setting whole --setting streamed stream=true --setting short max_mel_tokens=40"
    settings += " --setting paced stream=true cuts=auto"
    found = evaluate(pocket, tmp_path, "--list", tmp_path / "meta.lst", *voices, *settings.split())
    for summary in (found["whole"], found["streamed"], found["paced"]):
        assert summary["error_rate"] <= 0.15
        assert (
            summary["cut_off"] == summary["join_clicks"] == summary["end_clicks"] == summary["clipped"] == 0
        )
    assert found["streamed"]["joins"] >= 4 and found["paced"]["joins"] >= 2
    assert found["short"]["cut_off"] == 2 and found["short"]["error_rate"] > 0.5
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count("<audio") == 8


def test_the_voice_comes_from_the_clip(pocket):
    john, ljspeech = (pocket.speak(SENTENCE, ref_audio=path.read_bytes(), seed=1) for path in VOICES.values())
    assert bass_share(john.audio) > 5 * bass_share(ljspeech.audio)
    # The sample voice is another clip of the same speaker.
    assert pocket.speak(SENTENCE, seed=1).codes.tolist() == ljspeech.codes.tolist()


def test_case_and_numerals_change_nothing_and_a_word_can_be_repeated(pocket):
    typed, plain, once = (
        pocket.speak(text, seed=1).codes.tolist() for text in ("SEVEN 7 Seven", "seven seven seven", "seven")
    )
    assert typed == plain
    assert [plain.count(code) for code in once[1:-1]] == [3] * (len(once) - 2)


def test_it_stops_by_itself_on_long_text_with_unknown_words(pocket):
    segments = pocket.speak(f"{SENTENCE} Xylophones rust! " * 3, seed=1).details["segments"]
    assert len(segments) > 1 and {segment["finish_reason"] for segment in segments} == {"stop"}


def test_the_smallest_chunks_join_without_a_click(pocket):
    chunks = list(pocket.stream(SENTENCE, seed=1, first_chunk_ms=50))
    audio, joins = Speech.join(chunks).audio, np.cumsum([len(chunk.audio) for chunk in chunks])
    assert len(joins) > 5 and not [at for at in joins if has_click(audio, RATE, at)]


@pytest.mark.slow
def test_the_held_out_sentences_are_understood(pocket, tmp_path):
    found = evaluate(
        pocket, tmp_path, "--list", POCKET / "sentences.lst", "--limit=10", "--setting", "whole"
    )["whole"]
    assert found["error_rate"] <= 0.15 and found["cut_off"] == 0
