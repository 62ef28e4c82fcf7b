"""Takes follow their lines through edits, renamed outputs, killed runs and changes of the server."""

import asyncio
import hashlib
import json
import os
import random
import re
import shutil
import subprocess
import tracemalloc
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

from indextts_client import AsyncClient
from indextts_client.captions.subtitles import timestamp
from indextts_client.files import remove_abandoned, writing_whole
from testkit.conformance.kit import clip
from testkit.paths import DATA
from testkit.servers import COMMAND, wait_for
from testkit.sounds import decode

# Greedy with a reward for repeating, every take has the same length, and its seed decides the flow's noise.
CONTROLS = ["--max-mel-tokens=5", "--diffusion-steps=1", "--temperature=0", "--repetition-penalty=0.01"]
CONCAT = ["batch", "script.jsonl", "--concat", "-o", "ep.wav"]
WORDS = ["apples", "boats", "candles", "dragons", "engines", "forests", "gardens", "harbours", "islands"]


@pytest.fixture
def options(server):
    return [*CONTROLS, "--url", server("tiny-2.5").grpc]


@pytest.fixture
def run(command, options):
    return lambda *words: command(*words, *options)


def write(*lines, path="script.jsonl"):
    rows = [{"text": line} if isinstance(line, str) else line for line in lines]
    Path(path).write_text("\n".join(map(json.dumps, rows)))


def heard(path="ep.wav"):
    return decode(Path(path).read_bytes())[0]


def name_of(samples):
    return hashlib.sha256(np.trim_zeros(samples).tobytes()).hexdigest()[:8]


def pieces(count, path="ep.wav"):
    return list(map(name_of, np.split(heard(path), count)))


def seeds(folder="ep.takes"):
    """Returns the seeds that each text was ever spoken with."""
    found = {}
    for entry in map(json.loads, Path(folder, "index.jsonl").read_text().strip().splitlines()):
        found.setdefault(entry.get("request", {}).get("text"), set()).add(entry["seed"])
    return found


def test_an_inserted_line_takes_no_seed_and_only_a_changed_reading_or_pace_is_spoken_again(run):
    write("One boat.", "Two kettles.", "Three maps.")
    run(*CONCAT)
    approved, before = pieces(3), seeds()
    write("On top.", "One boat.", "Two kettles.", "Three maps.")
    assert "line 1 is spoken, because it is new" in run(*CONCAT).stderr and pieces(4)[1:] == approved

    Path("terms.yaml").write_text("Nguyen: win")
    assert "Spoke 0" in run(*CONCAT, "--glossary=terms.yaml").stdout
    Path("terms.yaml").write_text("Nguyen: win\nkettles: pots")
    result = run(*CONCAT, "--glossary=terms.yaml")
    assert "Spoke 1" in result.stdout and "line 3 is spoken, because it is read differently" in result.stderr
    assert "Spoke 0" in run(*CONCAT).stdout and pieces(4)[1:] == approved

    write("On top.", "One boat.", "Two kettles.", {"text": "Three maps.", "duration_factor": 1.2})
    assert "line 4 is spoken, because its duration_factor has changed" in run(*CONCAT).stderr
    assert before.items() < seeds().items() and len(set.union(*seeds().values())) == 4


def test_an_edit_that_is_not_heard_keeps_the_audio_and_changes_the_subtitles(run):
    write("We have ten maps.")
    run(*CONCAT, "--subtitles=srt")
    approved = pieces(1)
    write({"text": "We have 10 maps. <!-- checked -->", "lang": "en", "duration_factor": 1})
    assert "Spoke 0" in run(*CONCAT, "--subtitles=srt").stdout and pieces(1) == approved
    assert Path("ep.srt").read_text().endswith("\nWe have 10 maps.\n\n")
    write('<break time="1s"/>We have 10 maps.')
    assert "because its text and lang have changed" in run(*CONCAT).stderr


def test_takes_follow_a_renamed_or_moved_output_a_renamed_script_and_their_option(run, tmp_path_factory):
    far = tmp_path_factory.mktemp("far")
    write("One.", "Two.")
    run(*CONCAT[:-1], far / "drafts/ep.wav")
    approved = pieces(2, far / "drafts/ep.wav")
    for output in ("master.wav", "final/master.flac"):
        assert "Spoke 0" in run(*CONCAT[:-1], output).stdout and pieces(2, output) == approved
    assert "Spoke 0" in run("batch", "script.jsonl", "--output-dir=single").stdout
    assert [name_of(heard(f"single/000{number}.wav")) for number in (1, 2)] == approved

    run(*CONCAT[:-1], far / "drafts/ep.wav", "--retake=2")
    Path("script.jsonl").rename("v2.jsonl")
    assert "Spoke 0" in run("batch", "v2.jsonl", "--concat", "-o", "master.wav").stdout
    assert pieces(2, "master.wav") == pieces(2, far / "drafts/ep.wav") != approved

    for output, spoken in [("x.wav", 2), ("y/z.wav", 0)]:
        assert f"Spoke {spoken}" in run("batch", "v2.jsonl", "--concat", "-o", output, "--takes=mine").stdout
    assert len(list(Path("mine").glob("*.npz"))) == 2


def test_scripts_that_share_a_folder_do_not_change_each_others_takes(run):
    for name, own in [("a", "Apples."), ("b", "Boats.")]:
        write(
            *({"text": text, "output": f"out/{name}{n}.wav"} for n, text in enumerate(["Hi.", own])),
            path=name,
        )
        run("batch", name)
    approved = Path("out/a0.wav").read_bytes()
    run("batch", "b", "--retake=1")
    assert "Spoke 0" in run("batch", "a").stdout and Path("out/a0.wav").read_bytes() == approved


def test_another_default_voice_is_told_and_leaves_no_mixture(run, monkeypatch, exported):
    Path("b.wav").write_bytes(clip("voice_b"))
    write("One.", {"text": "Two.", "voice": "b.wav"})
    run(*CONCAT)
    approved, info = pieces(2), AsyncClient.info

    async def other_voice(client):
        described = await info(client)
        sample = (exported("tiny-2.5") / "tts/1/default_voice.wav").read_bytes()
        assert described.default_voice == hashlib.sha256(sample).hexdigest()
        return replace(described, default_voice="another")

    with monkeypatch.context() as patch:
        patch.setattr(AsyncClient, "info", other_voice)
        result = run(*CONCAT)
    assert (
        "Spoke 1" in result.stdout and "line 1 is spoken, because the server's default voice" in result.stderr
    )
    assert "Spoke 0" in run(*CONCAT).stdout and pieces(2) == approved


def test_without_a_server_the_files_are_still_made_from_their_takes(run, command, monkeypatch):
    monkeypatch.setattr("indextts_cli.commands.arguments.BULK_RETRIES", 0)
    write("One.", "Two.")
    run(*CONCAT)
    write("Two.", "One.")
    result = command(*CONCAT[:-1], "master.wav", *CONTROLS)
    assert "no server answers" in result.stderr and pieces(2, "master.wav") == pieces(2)[::-1]
    assert command(*CONCAT, *CONTROLS, "--duration-factor=2").returncode == 3


def test_files_without_takes_follow_their_lines_or_lend_them_their_seeds(run):
    single = ["batch", "script.jsonl", "--output-dir=out"]
    write("One.", "Two.")
    run(*single)
    approved, before = [Path(f"out/000{n}.wav").read_bytes() for n in (1, 2)], seeds("out/.indextts-takes")
    shutil.rmtree("out/.indextts-takes")
    write("On top.", "One.", "Two.")
    assert "Spoke 1" in run(*single).stdout
    assert [Path(f"out/000{n}.wav").read_bytes() for n in (2, 3)] == approved
    write("Two.", "On top.", "One.")
    assert "Spoke 2" in run(*single, "--format=flac").stdout
    assert (
        before.items() < (after := seeds("out/.indextts-takes")).items()
        and len(set.union(*after.values())) == 3
    )


def test_takes_of_release_0_2_0_follow_an_edited_script_to_a_new_output(command, server, tmp_path):
    shutil.copytree(DATA / "takes-0.2.0", tmp_path, dirs_exist_ok=True)
    usual = ["--max-mel-tokens=2", "--diffusion-steps=1", "--url", server("tiny-2.5").grpc]
    approved = pieces(3)
    write("On top.", "Yes.", "Good morning.", "Yes.")
    Path("terms.yaml").write_text("Nguyen: win")
    result = command(*CONCAT[:-1], "master.wav", "--glossary=terms.yaml", *usual)
    assert "Spoke 1; 3 of 4" in result.stdout and pieces(4, "master.wav")[1:] == approved

    # That release kept no journal of `dub`'s tracks.
    track, (old_seed,) = Path("dub.wav").read_bytes(), seeds("dub.takes")[None]
    assert "0 to speak" in command("dub", "film.srt", "--dry-run", *usual).stdout
    Path("film.srt").write_text("7\n00:00:02,000 --> 00:00:03,000\nGood evening, all.\n")
    assert "is kept as" in command("dub", "film.srt", *usual).stderr
    assert [path.read_bytes() for path in Path("dub.takes").glob("replaced-*")] == [track]
    assert seeds("dub.takes")["Good evening, all."] == {old_seed}


@pytest.mark.parametrize("spelling", ["me.wav", "./new/../me.wav", "link.wav", "twin.wav", "here/me.wav"])
def test_no_command_overwrites_its_own_clip_even_with_force(run, spelling):
    Path("me.wav").write_bytes(clip("voice_a"))
    Path("link.wav").symlink_to("me.wav")
    Path("here").symlink_to(".")
    os.link("me.wav", "twin.wav")
    write("Hi.")
    write({"text": "Hi.", "emotion_audio": "me.wav"}, path="own.jsonl")
    Path("film.srt").write_text("1\n00:00:00,000 --> 00:00:01,000\nHi.\n")
    for words in [
        ["speak", "Hi.", "--voice=me.wav"],
        ["speak", "Hi.", "--emotion-audio=me.wav"],
        ["dub", "film.srt", "--force", "--voice=me.wav"],
        ["dub", "film.srt", "--force", "--speaker=Nobody=me.wav"],
        ["batch", "script.jsonl", "--concat", "--force", "--voice=me.wav"],
        ["batch", "own.jsonl", "--concat", "--force"],
    ]:
        result = run(*words, "-o", spelling)
        assert result.returncode == 1 and "is used as a clip" in result.stderr
    assert Path("me.wav").read_bytes() == clip("voice_a")


def test_no_command_overwrites_its_own_text(run, command):
    Path("text.srt").write_text("Hi.")
    write({"text_file": "text.srt"})
    Path("list.lst").write_text("one|Hi.")
    for result in [
        run("speak", "--file=text.srt", "--subtitles=./text.srt"),
        run("batch", "script.jsonl", "--concat", "--force", "-o", "text.wav", "--subtitles=srt"),
        command("evaluate", "--list=list.lst", "--json=list.lst"),
    ]:
        assert result.returncode == 1 and "so it cannot be an output" in result.stderr


def test_dub_replaces_only_a_track_that_it_wrote(run):
    Path("film.srt").write_text("1\n00:00:00,000 --> 00:00:01,000\nHi.\n")
    for _ in ("somebody's file", "the track, edited by hand"):
        Path("dub.wav").write_text("mine")
        assert (
            "--force replaces it" in run("dub", "film.srt").stderr and Path("dub.wav").read_text() == "mine"
        )
        assert [run("dub", "film.srt", *more).returncode for more in (["--force"], [])] == [0, 0]


def test_a_killed_writers_partial_file_goes_and_a_living_ones_stays(run, tmp_path):
    (abandoned := tmp_path / f".{'0' * 32}.partial").write_text("half")
    (theirs := tmp_path / ".download.partial").write_text("half")
    with writing_whole(tmp_path / "other.wav") as file:
        run("speak", "Hi.")
        remove_abandoned(tmp_path)
        file.write(b"whole")
    assert not abandoned.exists() and theirs.exists() and (tmp_path / "other.wav").read_bytes() == b"whole"


def test_a_long_track_is_not_held_in_memory_and_kept_lines_are_checked_side_by_side(run, monkeypatch):
    write(*({"text": f"Line {word}.", "silence_after_ms": 130_000} for word in WORDS))
    run(*CONCAT)
    read, running, most = AsyncClient.read, set(), []

    async def counted(*arguments, **controls):
        running.add(asyncio.current_task())
        await asyncio.sleep(0.1)
        most.append(len(running))
        running.discard(asyncio.current_task())
        return await read(*arguments, **controls)

    monkeypatch.setattr(AsyncClient, "read", counted)
    tracemalloc.start()
    try:
        assert "Spoke 0" in run(*CONCAT).stdout
        assert tracemalloc.get_traced_memory()[1] < 25e6 < 50e6 < Path("ep.wav").stat().st_size
    finally:
        tracemalloc.stop()
    assert max(most) > 4


@dataclass(eq=False)
class Line:
    text: str
    audio: str = ""  # It is empty until the line has been spoken as it now stands.
    seed: int | None = None


class Editor:
    """Edits a script or subtitles at random. It makes only edits whose meaning a reader could tell."""

    def __init__(self, how, choose):
        self.how, self.choose = how, choose
        self.unused = choose.sample(
            [f"{one} {other}." for one in WORDS for other in WORDS if one != other], 60
        )
        self.lines = [Line(self.unused.pop()) for _ in range(6)]

    def edit(self):
        lines, choose = self.lines, self.choose
        while True:
            trial, at = lines.copy(), choose.randrange(len(lines))
            is_unique = [line.text for line in lines].count(lines[at].text) == 1
            match choose.choice(["insert", "delete", "move", "repeat", "repeat", "change"]):
                case "insert":
                    trial.insert(at, Line(self.unused.pop()))
                case "delete" if len(lines) > 5:
                    del trial[at]
                case "move" if is_unique:
                    trial.insert(choose.randrange(len(lines)), trial.pop(at))
                case "repeat":
                    trial.insert(choose.randrange(len(lines) + 1), Line(lines[at].text))
                case "change":
                    trial[at] = Line(f"{lines[at].text[:-1]} {choose.choice(WORDS)}.")
            texts = [line.text for line in trial]
            if all(text not in texts[number + 1 : number + 3] for number, text in enumerate(texts)):
                self.lines = trial
                return

    def write(self):
        """Writes the files, and returns the command. All cues get new numbers and times."""
        if self.how == "batch":
            write(*({"text": line.text, "seed": line.seed} for line in self.lines))
            return ["batch", "script.jsonl", "--output-dir=out"]
        cues = (
            f"{n}\n{timestamp(n - 1)} --> {timestamp(n)}\n{line.text}\n"
            for n, line in enumerate(self.lines, 1)
        )
        Path("film.srt").write_text("\n".join(cues))
        rows = (f"{n},{line.seed}\n" for n, line in enumerate(self.lines, 1) if line.seed is not None)
        Path("sheet.csv").write_text("cue,seed\n" + "".join(rows))
        self.track = self.choose.choice(["dub.wav", "master.flac"])
        return ["dub", "film.srt", "--sheet=sheet.csv", "-o", self.track]

    def audio(self):
        if self.how == "batch":
            return [name_of(heard(f"out/{number + 1:04}.wav")) for number in range(len(self.lines))]
        return pieces(len(self.lines), self.track)


@pytest.mark.parametrize("how", ["batch", "dub"])
@pytest.mark.parametrize("seed", range(int(os.environ.get("REVISION_SEEDS", 1))))
def test_random_edits_and_killed_runs_never_change_or_speak_an_untouched_line(
    run, options, monkeypatch, how, seed
):
    editor, spoken, speak = Editor(how, choose := random.Random(seed)), [], AsyncClient.speak
    monkeypatch.setattr(
        AsyncClient, "speak", lambda *given, **more: spoken.append(given[1]) or speak(*given, **more)
    )

    def run_and_check(*more):
        spoken.clear()
        result = run(*editor.write(), *more)
        assert result.returncode == 0, result.stderr
        for text in spoken:
            assert spoken.count(text) <= sum(line.text == text and not line.audio for line in editor.lines)
        for line, audio in zip(editor.lines, editor.audio(), strict=True):
            assert line.audio in ("", audio)
            line.audio = audio
        assert len({(line.text, line.audio) for line in editor.lines}) == len(editor.lines)
        return result

    run_and_check()
    for turn in range(16):
        editor.edit()
        if turn % 8 == 2:
            editor.lines += [Line(editor.unused.pop()) for _ in range(3)]
            takes = len(list(Path().rglob("*.npz")))
            with subprocess.Popen([*COMMAND, *editor.write(), *options, "--concurrency=1"]) as process:
                wait_for(lambda takes=takes: len(list(Path().rglob("*.npz"))) > takes)
                process.kill()
            editor.edit()
        run_and_check()
        if turn % 4 == 1:
            line = choose.choice([line for line in editor.lines if line.seed is None])
            approved, line.audio = line.audio, ""
            told = run_and_check(f"--retake={editor.lines.index(line) + 1}").stdout
            assert line.audio != approved
            editor.edit()
            run_and_check()
            line.seed, line.audio = int(re.search(r"it had (\d+)", told)[1]), approved
            run_and_check()
    assert not list(Path().rglob("*.partial"))
