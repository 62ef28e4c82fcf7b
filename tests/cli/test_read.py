"""The read command, and a glossary that comes with a request."""

import pytest

from indextts_cli.commands import read
from indextts_client import Client
from testkit.conformance.kit import KIT, load_cases
from testkit.gateways import QUICK

TEXT, SPOKEN = (
    'Siobhan paid $3.<break time="1s"/>Then she left.',
    ["Shivawn paid three dollars.", "Then she left."],
)


@pytest.fixture
def names(tmp_path):
    (tmp_path / "names.yaml").write_text("Siobhan: Shivawn\n")
    return f"--glossary={tmp_path / 'names.yaml'}"


def test_a_server_a_repository_and_a_spoken_request_agree(server, exported, command, names):
    running = server("tiny-2.5")
    for source in (f"--url={running.grpc}", f"--repository={exported('tiny-2.5')}"):
        assert command("read", TEXT, names, source).stdout.splitlines() == SPOKEN
    voice = KIT / load_cases("tiny-2.5")["emotion_vector"].request["voice"]
    with Client(running.grpc) as client:
        speech = client.speak(TEXT, ref_audio=voice, glossary={"Siobhan": "Shivawn"}, **QUICK)
    assert [segment["spoken"] for segment in speech.details["segments"]] == SPOKEN


def test_with_no_server_it_reads_by_itself_unless_one_was_named(command, names, no_server, monkeypatch):
    assert no_server in command("read", TEXT).stderr
    monkeypatch.delenv("INDEXTTS_URL")
    monkeypatch.setattr(read, "split_urls", lambda url: [no_server])  # The usual port may have a server.
    assert command("read", TEXT, names).stdout.split() == " ".join(SPOKEN).split()
    refused = command("read", "...")
    assert refused.returncode == 1 and "nothing to speak" in refused.stderr
