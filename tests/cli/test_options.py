"""Each option has its effect, or says why it has none. No server is needed."""

import json
from pathlib import Path

import pytest

from indextts_cli.commands import batch
from indextts_cli.commands.arguments import controls_of
from indextts_cli.main import build_parser


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["speak", "Hi.", "--dry-run"], "are for --script"),
        (["speak", "--script=scene.txt", "--first-chunk-ms=200"], "--first-chunk-ms is not for --script"),
        (["loadtest", "--api-key=secret"], "--api-key is for --gateway"),
        (["loadtest", "--gateway=http://{}", "--tls-ca=ca.pem"], "the --tls options are for --url"),
        (["serve", "--repository=absent", "--api-key=secret"], "none is started without --gateway"),
    ],
)
def test_an_option_that_would_do_nothing_is_named(command, no_server, words, message):
    Path("ca.pem").touch()
    assert message in command(*(word.format(no_server) for word in words)).stderr


def test_defaults_with_an_open_quote_are_named(monkeypatch):
    monkeypatch.setenv("INDEXTTS_DEFAULTS", "instructions=Don't")
    with pytest.raises(SystemExit, match="INDEXTTS_DEFAULTS must be quoted"):
        build_parser()


def test_the_text_encoding_is_the_glossarys_too(tmp_path):
    (path := tmp_path / "terms.yaml").write_text("Lodz: Łódź", "iso8859-2")
    arguments = build_parser().parse_args(["read", f"--glossary={path}", "--text-encoding=iso8859-2"])
    assert controls_of(arguments)["glossary"] == "Lodz: Łódź"


def test_a_text_file_of_batch_is_its_prose_as_for_speak(command, monkeypatch):
    Path("one.md").write_text("---\ntitle: Draft\n---\n# One\n\nSee [the map](map.png).")
    Path("lines.jsonl").write_text(json.dumps({"text_file": "one.md", "output": "one.wav"}))
    texts = []

    async def note_texts(self, lines):
        texts.extend(line.text for line in lines)

    monkeypatch.setattr(batch.Batch, "run", note_texts)
    command("batch", "lines.jsonl")
    assert texts == ["One\n\nSee the map."]
