"""A named voice's conditioning is kept on disk, as a cache that may be lost or damaged."""

import shutil

import numpy as np
import pytest

from indextts_runtime.tensors import read_strings, strings
from indextts_runtime.voices import saved_conditioning
from indextts_runtime.voices.saved_conditioning import KEPT_FILES, SavedConditioning
from indextts_runtime.voices.store import VoiceStore

CONDITIONING = {"style": np.arange(2000, dtype=np.float32), "warnings": strings("très long")}


@pytest.fixture
def store(tmp_path):
    store = VoiceStore(tmp_path)
    store.register("Anna", b"clip", 1)
    return store


def save(store, export_fingerprint="export", conditioning=CONDITIONING):
    saved = SavedConditioning(store, export_fingerprint)
    path = saved.path("anna", b"clip", "ref_audio")
    saved.save("anna", b"clip", path, conditioning)
    return saved, path


@pytest.mark.parametrize("warnings", [[], ["très long", "x"]])
def test_it_is_read_back_only_for_the_same_export_clip_and_use(store, warnings):
    saved, path = save(store, conditioning=CONDITIONING | {"warnings": strings(*warnings)})
    loaded = SavedConditioning(store, "export").load(path)
    np.testing.assert_array_equal(loaded["style"], CONDITIONING["style"])
    assert read_strings(loaded, "warnings") == warnings
    others = [
        SavedConditioning(store, "other").path("Anna", b"clip", "ref_audio"),
        saved.path("Anna", b"other", "ref_audio"),
        saved.path("Anna", b"clip", "emo_audio"),
    ]
    assert [saved.load(other) for other in others] == [None] * 3
    assert [entry["name"] for entry in store.entries()[0]] == ["Anna"] and not store.entries()[1]


def test_a_damaged_file_is_a_miss(store):
    saved, path = save(store)
    whole = path.read_bytes()
    for place in [*range(0, 300, 3), 4000, *range(len(whole) - 500, len(whole), 3)]:
        for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 0x41]) + whole[place + 1 :]):
            path.write_bytes(damaged)
            assert saved.load(path) is None


def test_files_are_bounded_and_go_with_their_voice(store, tmp_path):
    for number in range(KEPT_FILES + 3):
        save(store, f"export {number}")
    assert len(list(tmp_path.glob("*.cache"))) == KEPT_FILES
    store.register("ANNA", b"other", 1)
    assert not list(tmp_path.glob("*.cache"))
    store.restore("Anna")
    save(store)
    store.delete("Anna")
    save(store)  # A request that was still encoding the voice ends now.
    assert [path.name for path in tmp_path.iterdir()] == [".lock"]
    store.register("Anna", b"somebody else", 1)
    save(store)
    assert not list(tmp_path.glob("*.cache"))


def test_a_folder_that_cannot_be_written_is_no_error(tmp_path):
    saved, path = save(VoiceStore(tmp_path / "absent"))
    assert saved.load(path) is None


@pytest.mark.parametrize("source", ["selection", "silence", "channels", "tracks"])
def test_what_was_saved_before_clips_were_read_differently_is_not_used(store, tmp_path, monkeypatch, source):
    earlier = tmp_path / "earlier"
    for folder in ("audio", "voices"):
        shutil.copytree(saved_conditioning.RUNTIME / folder, earlier / folder)
    with monkeypatch.context() as patch:
        patch.setattr(saved_conditioning, "RUNTIME", earlier)
        same = save(store)[1]
        (earlier / f"audio/{source}.py").write_text("An earlier rule.")
        stale = save(store)[1]
    assert SavedConditioning(store, "export").path("anna", b"clip", "ref_audio") == same != stale
