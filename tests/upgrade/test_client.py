"""The released client works against today's server, and a program written for it runs on today's client."""

import json
import wave
from pathlib import Path

import pytest

from indextts_client import Client, IndexTTSError, Unavailable
from indextts_protocol import VERSION
from tests.upgrade.versions import TODAY

pytestmark = pytest.mark.upgrade

PROGRAM = Path(__file__).with_name("released_program.py")
CLIP = TODAY.root / "pocket" / "voices" / "john.wav"
TEXT = "Hello world. This is my voice."


def run_program(version, server):
    printed = json.loads(version.python(PROGRAM, server.grpc, server.http, CLIP))
    assert Path(printed["client"]) == version.package_file("indextts_client")
    return printed["results"]


@pytest.fixture(scope="module")
def released_results(release, released_server):
    results = run_program(release, released_server)
    assert results["grpc"]["speak"]["seconds"] > 1
    assert results["grpc"]["refusals"] == ["UnknownVoice", "InvalidRequest"]
    return results


def test_the_released_python_client_gets_the_same_results(release, todays_server, released_results):
    assert run_program(release, todays_server) == released_results


def test_todays_python_client_runs_a_released_program(todays_server, released_results):
    assert run_program(TODAY, todays_server) == released_results


@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_todays_client_says_that_the_released_server_needs_an_upgrade(released_server, protocol):
    url = released_server.grpc if protocol == "grpc" else f"http://{released_server.http}"
    spoken_before = released_server.calls("bigvgan")
    with Client(url) as client:
        for call in (lambda: client.speak(TEXT), lambda: list(client.stream(TEXT)), client.voices):
            with pytest.raises(
                IndexTTSError, match=f"needs {VERSION} or later; upgrade the server"
            ) as raised:
                call()
            assert not isinstance(raised.value, Unavailable)
    assert released_server.calls("bigvgan") == spoken_before


def test_the_released_command_line_gets_the_same_results(release, released_server, todays_server, tmp_path):
    def use(server, folder):
        folder.mkdir()
        url = f"--url={server.grpc}"
        release.command("voices", "register", "Guest", CLIP, url)
        speak = ["speak", TEXT, "--voice=guest", "--seed=1", "--output=out.wav", "--subtitles=out.srt"]
        release.command(*speak, url, cwd=folder)
        release.command("voices", "delete", "Guest", url)
        with wave.open(str(folder / "out.wav")) as audio:
            return {
                "format and length": audio.getparams(),
                "subtitles": (folder / "out.srt").read_text(),
                "voices": release.command("voices", "list", url),
            }

    released = use(released_server, tmp_path / "released")
    assert "This is my voice." in released["subtitles"] and "John" in released["voices"]
    assert use(todays_server, tmp_path / "today") == released


def test_the_released_command_line_tells_errors_apart(release, released_server, todays_server, tmp_path):
    """`batch` gives each kind of error its own exit status."""

    def status(server, line):
        (tmp_path / "lines.jsonl").write_text(json.dumps({"text": TEXT} | line))
        arguments = ["batch", "lines.jsonl", "--output-dir=out", f"--url={server.grpc}"]
        return release.run("-m", release.command_module, *arguments, cwd=tmp_path).returncode

    for server in (released_server, todays_server):
        assert [status(server, line) for line in ({"voice": "nobody"}, {"top_p": 7})] == [2, 1]


def test_the_released_smoke_test_passes(release, todays_server):
    assert release.python("-m", "indextts_client.smoke", todays_server.grpc)
