"""The voice store takes any name, and survives a damaged file."""

import json
import zipfile

import pytest

from indextts_runtime.errors import InvalidInput, RequestError
from indextts_runtime.voices.store import VoiceStore


def test_a_name_is_never_a_path(tmp_path):
    store = VoiceStore(tmp_path / "voices")
    names = ["../outside", "/etc/voice", "..", ".", "a/b", "a\\b", "CON", "声" * 100, "Straße", "Zoë"]
    for name in names:
        store.register(name, name.encode(), 1)
    assert [store.audio(name, "voice").decode() for name in names] == names
    assert {path.parent.name for path in tmp_path.rglob("*") if path.is_file()} == {"voices"}
    assert {entry["name"] for entry in store.entries()[0]} == set(names)
    assert [store.audio(name, "voice").decode() for name in ("STRASSE", " zoe\u0308")] == names[-2:]


def test_a_damaged_or_newer_file_is_reported_and_spares_the_rest(tmp_path):
    store = VoiceStore(tmp_path)
    for name in "abc":
        store.register(name, b"audio", 1)
    cut, newer, _ = sorted(tmp_path.iterdir())
    cut.write_bytes(cut.read_bytes()[:50])
    with zipfile.ZipFile(newer, "w") as archive:
        archive.writestr("voice.json", json.dumps({"format_version": 2}))

    entries, warnings = store.entries()
    assert len(entries) == 1 and "cannot be read" in warnings[0] and "upgrade" in warnings[1]
    for name in set("abc") - {entries[0]["name"]}:
        with pytest.raises(RequestError) as failure:
            store.audio(name, "voice")
        assert not isinstance(failure.value, InvalidInput)
