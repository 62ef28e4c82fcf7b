"""The label's options reach the files that the commands write."""

from pathlib import Path

from testkit.gateways import QUICK_OPTIONS
from tests.support.labels import label_in


def test_batch_writes_its_files_again_from_their_takes_when_the_label_changes(command, server, monkeypatch):
    Path("lines.jsonl").write_text('{"text": "Hi.", "output": "hi.flac"}')

    def written(*options):
        result = command("batch", "lines.jsonl", f"--url={server('tiny-2.5').grpc}", *QUICK_OPTIONS, *options)
        return result.stdout.partition(";")[0], label_in(Path("hi.flac").read_bytes())

    spoke, usual = written()
    assert (spoke, usual["ContentProducer"]) == ("Spoke 1", "indextts-triton")
    monkeypatch.setenv("INDEXTTS_PROVIDER", "Example Radio")
    assert written() == ("Spoke 0", usual | {"ContentProducer": "Example Radio"})
    assert written("--label=off") == ("Spoke 0", None)
