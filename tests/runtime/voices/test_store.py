"""The voice store takes any name, and survives a damaged file."""

import json
import random
import zipfile

import pytest

from indextts_client.results import Voice
from indextts_gateway.http.voices import _entry
from indextts_runtime.errors import InvalidInput
from indextts_runtime.voices.store import VoiceStore
from tests.support.damage import ODD_VALUES, damaged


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
    cut, newer, _ = sorted(tmp_path.glob("*.zip"))
    cut.write_bytes(cut.read_bytes()[:50])
    with zipfile.ZipFile(newer, "w") as archive:
        archive.writestr("voice.json", json.dumps({"format_version": 2}))

    entries, warnings = store.entries()
    assert len(entries) == 1 and "cannot be read" in warnings[0] and "upgrade" in warnings[1]
    for name in set("abc") - {entries[0]["name"]}:
        with pytest.raises(InvalidInput, match=f"^voice '{name}' cannot be used: the voice in"):
            store.audio(name, "voice")


@pytest.fixture
def two_voices(tmp_path):
    """Gives a store, and the file of its voice `harmed`."""
    store = VoiceStore(tmp_path)
    store.register("harmed", b"its audio", 1, "Calm", {"consent": "yes"})
    (path,) = tmp_path.glob("*.zip")
    store.register("spared", b"audio", 1)
    return store, path


def assert_harms_no_other(store):
    entries, warnings = store.entries()
    assert "spared" in [entry["name"] for entry in entries] and len(entries) + len(warnings) == 2
    listed = [_entry(Voice.read(entry)) for entry in entries]
    json.dumps([entries, listed], ensure_ascii=False, allow_nan=False).encode()
    try:
        assert store.audio("harmed", "voice") == b"its audio"
    except InvalidInput as error:
        assert "cannot be used" in str(error)


def test_no_damage_to_a_file_harms_another_voice_or_gives_other_audio(two_voices):
    store, path = two_voices
    content = path.read_bytes()
    directory = range(8 * content.index(b"PK\x01\x02"), 8 * len(content))
    flipped = [
        (int.from_bytes(content, "little") ^ 1 << bit).to_bytes(len(content), "little") for bit in directory
    ]
    for variant in [*flipped, *(damaged(content, random.Random(seed)) for seed in range(300))]:
        path.write_bytes(variant)
        assert_harms_no_other(store)


def test_no_value_in_a_header_harms_another_voice(two_voices):
    store, path = two_voices
    with zipfile.ZipFile(path) as archive:
        header = json.loads(archive.read("voice.json"))
    for key in header:
        for value in [*ODD_VALUES, "2026-13-01", "0001-01-01T00:00:00"]:
            with zipfile.ZipFile(path, "w") as archive:
                archive.writestr("voice.json", json.dumps(header | {key: value}))
                archive.writestr("audio", b"its audio")
            assert_harms_no_other(store)


def test_restoring_goes_through_every_version_and_a_repeated_registration_adds_none(tmp_path):
    store = VoiceStore(tmp_path)
    for audio in (b"first", b"second", b"third", b"third", b"third"):
        store.register("Ann", audio, 1)
    heard = [store.restore("ann") and store.audio("Ann", "voice") for _ in range(4)]
    assert heard == [b"second", b"first", b"third", b"second"]


def test_a_damaged_voice_gives_way_to_a_sound_one_and_never_the_reverse(two_voices):
    store, path = two_voices
    store.register("harmed", b"newer", 1)
    path.write_bytes(b"PK")
    assert store.restore("harmed")["notes"] == {"consent": "yes"}
    with pytest.raises(InvalidInput, match="cannot be read"):
        store.restore("harmed")
    assert store.audio("harmed", "voice") == b"its audio"


def test_versions_that_an_earlier_release_did_not_delete_do_not_pass_to_the_next_owner(two_voices):
    store, path = two_voices
    store.register("harmed", b"newer", 1)
    path.unlink()
    store.register("harmed", b"somebody else", 1)
    with pytest.raises(InvalidInput, match="has replaced no voice"):
        store.restore("harmed")
