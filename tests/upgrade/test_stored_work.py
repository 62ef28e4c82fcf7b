"""Today's code opens what users stored with the release: voices, batch journals and takes."""

import json
import shutil

import pytest

from tests.support.labels import untagged
from tests.upgrade.versions import RELEASES, TODAY

pytestmark = pytest.mark.upgrade

# A fingerprint covers the text, the controls and the voice's content, so these lines vary all of them.
LINES = [
    {"text": "Good morning."},
    {"text": "Good morning."},
    {"text": "Thank you.", "voice": "john", "seed": 7, "duration_factor": 1.25},
    {"text": "Hello again.", "voice": "me.wav", "emotion_vector": "0,0,0.6,0,0,0,0,0", "emotion_weight": 0.5},
    {"text": "Goodbye.", "emotion_audio": "me.wav", "lang": "en"},
]
CONTROLS = ["--diffusion-steps=4", "--temperature=0.7", "--no-text-normalization"]
SUBTITLES = """\
1
00:00:00,500 --> 00:00:03,000
Hello, my friend.

2
00:00:03,500 --> 00:00:06,000
<i>Good evening.</i>
"""
SHEET = "cue,voice,seed\n1,john,7\n"


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def requests_served(server):
    return server.metric("indextts_requests_total")


@pytest.fixture
def work(release, tmp_path):
    """A user's folder, with a batch file, subtitles, a cue sheet and a clip."""
    (tmp_path / "lines.jsonl").write_text("".join(json.dumps(line) + "\n" for line in LINES))
    (tmp_path / "film.srt").write_text(SUBTITLES)
    (tmp_path / "cast.csv").write_text(SHEET)
    shutil.copy(release.root / "pocket" / "voices" / "ljspeech.wav", tmp_path / "me.wav")
    return tmp_path


def test_the_voice_store_opens_whole(released_server, todays_server):
    released, today = released_server.voices("list"), todays_server.voices("list")
    assert [voice["name"] for voice in released["voices"]] == ["John", "Zoë 朗读"]
    assert today["warnings"] == []
    for new, old in zip(today["voices"], released["voices"], strict=True):
        assert {key: new[key] for key in old} == old
        request = {"voice": old["name"].upper(), "seed": 1, "diffusion_steps": 1}
        spoken = todays_server.speak("Hello.", **request)
        assert spoken.codes.tolist() == released_server.speak("Hello.", **request).codes.tolist()


def test_the_released_store_takes_and_drops_a_voice(todays_server, work):
    def names():
        return [voice["name"] for voice in todays_server.voices("list")["voices"]]

    before = names()
    todays_server.voices("register", name="Anna", audio=(work / "me.wav").read_bytes())
    assert names() == ["Anna", *before]
    todays_server.voices("delete", name="anna")
    assert names() == before


@pytest.mark.parametrize(
    ("arguments", "kept"),
    [
        pytest.param("batch lines.jsonl --output-dir=out --format=flac", "out/*.flac", id="batch journal"),
        pytest.param("batch lines.jsonl --concat --output=all.wav", "all.takes/*.npz", id="batch takes"),
        pytest.param("dub film.srt --sheet=cast.csv --output=film.wav", "film.takes/*.npz", id="dub takes"),
    ],
)
def test_a_released_run_is_resumed(release, released_server, todays_server, work, arguments, kept):
    def resume():
        """Runs today's command, and returns how many requests it made."""
        before = requests_served(todays_server)
        TODAY.command(*arguments.split(), *CONTROLS, f"--url={todays_server.grpc}", cwd=work)
        return requests_served(todays_server) - before

    release.command(*arguments.split(), *CONTROLS, f"--url={released_server.grpc}", cwd=work)
    released = contents(work)

    assert resume() == 0
    today = contents(work)
    for path, content in released.items():
        if path.suffix == ".jsonl":  # A journal and an index gain lines.
            assert today[path].startswith(content), path
        elif path.name in ("all.wav", "film.wav"):  # A track is written again, with the label.
            assert untagged(today[path]) == content
        else:
            assert today[path] == content, path

    has_take = any(work.glob("out/.*/*.npz"))  # Since 0.2.0, a deleted file is written again from its take.
    count = len(list(work.glob(kept)))
    min(work.glob(kept)).unlink()
    assert resume() == (0 if has_take else 1) and len(list(work.glob(kept))) == count


def test_an_edited_line_keeps_the_seed_of_its_released_take(release, released_server, todays_server, work):
    """Only the takes' index tells which take the line had before its text changed."""

    def seeds():
        index = (work / "all.takes" / "index.jsonl").read_text().split("\n")
        return [json.loads(entry)["seed"] for entry in index if entry]

    if release.root.parent.name == RELEASES["0.1.0"]:
        pytest.skip("0.1.0 wrote no index")
    arguments = ["batch", "lines.jsonl", "--concat", "--output=all.wav", *CONTROLS]
    (work / "lines.jsonl").write_text('{"text": "Good morning."}\n')
    release.command(*arguments, f"--url={released_server.grpc}", cwd=work)
    (seed,) = seeds()

    (work / "lines.jsonl").write_text('{"text": "Good evening."}\n')
    TODAY.command(*arguments, f"--url={todays_server.grpc}", cwd=work)
    assert seeds() == [seed, seed]
