"""Finds the subtitles and word times that an earlier run left beside audio that has changed since."""

import json
from itertools import product
from pathlib import Path

from indextts_client.captions import subtitles
from indextts_client.captions.timeline import Timeline, words_path

from ..console import note
from .journal import Journal


def outdated_subtitles(audio: Path, timeline: Timeline, journal: Journal) -> list[Path]:
    """Lists those that we wrote, that nobody has edited, and that no options would give now."""
    outdated = []
    for kind in subtitles.KINDS:
        path = audio.with_suffix(f".{kind}")
        fitting = (timeline.subtitles(kind, *options) for options in product((False, True), repeat=2))
        if journal.fingerprints_of(path) and path.read_bytes() not in fitting:
            outdated.append(path)
    return outdated


def delete_outdated_word_times(audio: Path, timeline: Timeline, journal: Journal) -> None:
    """They cannot be written again, because a take has word times only if they were asked for."""
    path = words_path(audio)
    if journal.fingerprints_of(path) and _starts(path.read_bytes()) != _starts(timeline.words()):
        path.unlink()
        note(f"{path} timed the earlier speech, so it is deleted; --word-timestamps writes it again")


def _starts(word_times: bytes) -> list[float]:
    """Only the times tell whether the file fits, as releases differ in how they write its text."""
    return [word["start"] for word in json.loads(word_times)["words"]]
