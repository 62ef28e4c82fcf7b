"""A take that someone has approved is never lost."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from testkit.paths import CHECKOUT
from testkit.servers import Server
from testkit.sounds import decode

# Greedy with a reward for repeating, every take lasts a second, and its seed decides the flow's noise.
CONTROLS = ["--max-mel-tokens=25", "--diffusion-steps=1", "--temperature=0", "--repetition-penalty=0.01"]


@pytest.fixture
def run(command, server, tmp_path):
    shutil.copytree(CHECKOUT / "tests/data/files", tmp_path, dirs_exist_ok=True)
    return lambda *options, on=None: command(*options, *CONTROLS, "--url", (on or server("tiny-2.5")).grpc)


def samples(path="out/1.wav"):
    return decode(Path(path).read_bytes())[0]


def seed(index="out/.indextts-takes/index.jsonl"):
    return json.loads(Path(index).read_text().splitlines()[-1])["seed"]


def edit(path, old, new):
    Path(path).write_text(Path(path).read_text().replace(old, new))


def is_alike(one, other):
    return np.corrcoef(one, other)[0, 1] > 0.99


def test_a_change_of_delivery_speaks_nothing_and_a_change_of_text_keeps_the_seed(run):
    run("batch", "approved.jsonl")
    approved, first_seed = samples(), seed()
    assert "Spoke 0" in run("batch", "approved.jsonl", "--loudness=-19", "--subtitles=srt").stdout
    assert is_alike(samples(), approved) and samples().std() != approved.std()
    assert "Hello Nguyen." in Path("out/1.srt").read_text()
    edit("approved.jsonl", "1.wav", "1.flac")
    assert "Spoke 0" in run("batch", "approved.jsonl").stdout and (samples("out/1.flac") == approved).all()
    assert "again" not in run("batch", "approved.jsonl").stdout
    edit("approved.jsonl", "Hello", "Goodbye")
    assert "Spoke 1" in run("batch", "approved.jsonl").stdout and seed() == first_seed


def test_the_subtitles_of_an_earlier_run_follow_the_speech_unless_they_were_edited(run):
    run("batch", "approved.jsonl", "--subtitles=vtt")
    edit("out/1.vtt", "Nguyen", "my own words")
    run("batch", "approved.jsonl", "--subtitles=srt")
    edit("approved.jsonl", "Hello", "Goodbye")
    run("batch", "approved.jsonl")
    assert "Goodbye Nguyen." in Path("out/1.srt").read_text()
    assert "Hello my own words." in Path("out/1.vtt").read_text()


def test_a_file_with_no_take_beside_it_is_spoken_again_from_its_seed(run):
    run("batch", "approved.jsonl")
    approved = samples()
    shutil.rmtree("out/.indextts-takes")
    assert "Spoke 0" in run("batch", "approved.jsonl").stdout
    assert "Spoke 1" in run("batch", "approved.jsonl", "--loudness=-19").stdout and is_alike(
        samples(), approved
    )


@pytest.mark.parametrize("line", ["1", "out/1.wav"])
def test_a_retake_draws_a_new_seed_which_then_stays(run, line):
    run("batch", "approved.jsonl", "--seed=3")
    first = samples()
    assert re.search(
        r"now has seed \d+; it had 3", run("batch", "approved.jsonl", "--seed=3", "--retake", line).stdout
    )
    second = samples()
    assert not is_alike(first, second)
    assert "Spoke 0" in run("batch", "approved.jsonl", "--seed=3").stdout and (samples() == second).all()
    assert "'9' must be the number of one line" in run("batch", "approved.jsonl", "--retake=9").stderr


@pytest.mark.slow
def test_a_change_of_the_servers_glossary_or_model_is_noticed(run, exported, server):
    Path("approved.jsonl").write_text(
        '{"text": "Hi.", "output": "out/0.wav"}\n' + Path("approved.jsonl").read_text()
    )
    run("batch", "approved.jsonl", "--concurrency=1")
    first_seed = seed()
    with Server(exported("tiny-2.5"), "--glossary=glossary-lang.yaml") as reread:
        result = run("batch", "approved.jsonl", on=reread)
    assert "Spoke 1; 1 of 2" in result.stdout and "line 2 is spoken, because it is read" in result.stderr
    assert seed() == first_seed

    result = run("batch", "approved.jsonl", on=server("tiny-2.0"))
    assert "Spoke 0" in result.stdout and re.search(
        r"IndexTTS-2\.0 .* Takes by IndexTTS-2\.5 .* kept", result.stderr
    )
    assert (
        "Spoke 2"
        in run("batch", "approved.jsonl", "--force", "--concurrency=1", on=server("tiny-2.0")).stdout
    )
    assert seed() == first_seed


@pytest.mark.parametrize("how", ["batch", "dub"])
def test_a_server_with_other_defaults_speaks_no_kept_line_again(run, exported, tmp_path, how):
    """The takes are made with segments of 120 tokens, as earlier releases made them."""
    text = "We walked home. " * 3
    Path("line.batch").write_text(json.dumps({"text": text, "output": "out/1.wav"}))
    Path("line.dub").write_text(f"1\n00:00:00,000 --> 00:00:09,000\n{text}\n")
    file = Path(f"line.{how}").rename({"batch": "line.jsonl", "dub": "line.srt"}[how])
    assert "Spoke 1" in run(how, file).stdout
    root = shutil.copytree(exported("tiny-2.5"), tmp_path / "repository")
    with (root / "text_frontend/1/model.py").open("a") as model:
        model.write("import indextts_runtime.text.frontend as frontend\nfrontend.MAX_SEGMENT_SECONDS = 2\n")
    with Server(root) as later:
        assert len(later.speak(text, max_mel_tokens=2).details["segments"]) > 1
        assert "Spoke 0" in run(how, file, on=later).stdout


def test_a_cue_that_moves_keeps_its_take_and_one_that_must_hurry_keeps_its_seed(run):
    run("dub", "voices.vtt", "--concurrency=1")
    approved, first_seed = samples("dub.wav"), seed("dub.takes/index.jsonl")
    edit("voices.vtt", "03.000", "03.040")
    assert "Spoke 0" in run("dub", "voices.vtt").stdout and (samples("dub.wav") == approved).all()
    for old, new, outcome in [("06.000", "04.700", 1), ("04.700", "04.740", 0), ("04.740", "06.000", 0)]:
        edit("voices.vtt", old, new)
        assert f"Spoke {outcome}" in run("dub", "voices.vtt").stdout
        assert seed("dub.takes/index.jsonl") == first_seed
    np.testing.assert_allclose(samples("dub.wav"), approved, atol=2 / 32767)

    Path("dub.takes/index.jsonl").unlink()  # Each take also holds its own entry.
    edit("voices.vtt", "06.000", "05.900")
    assert "Spoke 0" in run("dub", "voices.vtt").stdout
    np.testing.assert_allclose(samples("dub.wav"), approved[: round(5.9 * 22050)], atol=2 / 32767)


def test_a_cue_may_run_on_into_the_silence_after_it(run):
    assert run("dub", "gap.srt", "--max-speed=1.2").returncode == 5
    result = run("dub", "gap.srt", "--max-speed=1.2", "--run-on")
    assert result.returncode == 0 and "Hurried" not in result.stdout and samples("dub.wav")[43000:43900].any()
