"""Seeded damage to takes, journals and manifests gives a clear outcome, and never a wrong one."""

import json
import random
import shutil
from contextlib import suppress

import numpy as np
import pytest

from indextts_cli.errors import CommandError
from indextts_cli.files.journal import JOURNAL, Journal
from indextts_cli.takes.fingerprints import Request
from indextts_cli.takes.store import Take, Takes
from indextts_client import Speech
from indextts_runtime.errors import SetupError
from indextts_runtime.manifest.manifests import Manifest
from indextts_runtime.repository.parts import open_parts
from indextts_runtime.settings import Settings
from tests.support.damage import damaged, with_odd_value


def test_a_damaged_take_is_spoken_again_or_is_whole(tmp_path):
    takes, speech = (
        Takes([tmp_path / "film.takes"]),
        Speech(np.arange(2000, dtype=np.float32), 22050, np.int32([1]), {}),
    )
    takes.save(Take("a", 0, Request("Hi.", {}), "", ""), speech)
    content, outcomes = (path := takes.home / "a.npz").read_bytes(), set()
    for seed in range(1500):
        choose = random.Random(seed)
        start = choose.choice([0, len(content) - 1000])  # The headers are at both ends.
        path.write_bytes(
            content[:start] + damaged(content[start : start + 1000], choose) + content[start + 1000 :]
        )
        if loaded := takes.load("a"):
            np.testing.assert_array_equal(loaded.samples, speech.samples)
        outcomes.add(bool(loaded))
    assert outcomes == {True, False}


def test_a_damaged_line_of_a_journal_loses_only_its_own_file(tmp_path):
    Journal().write(tmp_path / "a.wav", b"a", ["first"])
    first = (tmp_path / JOURNAL).read_bytes()
    Journal().write(tmp_path / "b.wav", b"b", ["second"])
    second = (tmp_path / JOURNAL).read_bytes().removeprefix(first)
    for seed in range(600):
        choose = random.Random(seed)
        odd = json.dumps(with_odd_value(json.loads(first), choose)).encode()
        (tmp_path / JOURNAL).write_bytes(choose.choice([odd, damaged(first, choose), b"[" * 5000]) + second)
        try:
            assert Journal().fingerprints_of(tmp_path / "b.wav") == {"second"}
        except CommandError as error:
            assert "upgrade indextts-triton" in str(error)


def test_a_damaged_manifest_is_explained(exported, tmp_path):
    root = shutil.copytree(exported("tiny-2.5"), tmp_path / "repository")
    content = (path := root / "manifest.json").read_bytes()
    for seed in range(400):
        choose = random.Random(seed)
        odd = json.dumps(with_odd_value(json.loads(content), choose)).encode()
        path.write_bytes(odd if seed % 2 else damaged(content, choose))
        with suppress(SetupError):
            for part in open_parts(root, Settings()):
                assert part.memory_plan.cache.slots > 0

    manifest = json.loads(content)
    manifest["talker"]["max_codes"] = None
    path.write_text(json.dumps(manifest))
    with pytest.raises(SetupError, match=r"damaged \(manifest.talker.max_codes must be of type int\)"):
        Manifest.load(root)
