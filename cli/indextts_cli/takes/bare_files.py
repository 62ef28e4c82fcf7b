"""Looks after `batch`'s outputs that have no take: those of 0.1.0, and those whose takes were deleted.

The journal still says which line each was written for, and with which seed.
"""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from indextts_client import AudioFormat, Label
from indextts_client.audio.formats import CONTAINERS
from indextts_client.files import writing_whole

from ..bulk.batch_file import Line
from ..files.journal import Journal, Written
from .fingerprints import digest
from .parts import Part
from .store import Takes

MOVING = "moving"


def format_parts(form: AudioFormat) -> list[object]:
    """Journals store digests of these, so they and their order are fixed."""
    parts: list[object] = [form.container, form.sample_rate, form.encoding, form.loudness]
    parts += [form.bit_rate, form.peak] if form.bit_rate is not None or form.peak is not None else []
    return parts + ([form.label and [form.label.provider, form.label.tone]] if form.label != Label() else [])


def delivery(part: Part[Line], form: AudioFormat | None = None) -> str:
    """Fingerprints a line in a format. It names no take, and so vouches for a file without one."""
    return digest(part.exact_fingerprint, format_parts(form or part.line.audio_format))


class BareFiles:
    """Such a file stays, or follows its line to a new name, as long as nothing more is wanted from it."""

    def __init__(
        self,
        parts: Sequence[Part[Line]],
        journal: Journal,
        takes: Takes,
        side_files: Callable[[Path], list[Path]],
    ) -> None:
        self._journal, self._takes, self._folder = journal, takes, takes.home / MOVING
        self.kept: set[Part[Line]] = set()
        self._moves: dict[Part[Line], Path] = {}
        for part in parts:
            if part.take or part.is_outdated:
                continue
            forms = [part.line.audio_format, *map(AudioFormat, CONTAINERS)]  # Its format may have changed.
            if written := [each for form in forms for each in self._written(part, form)]:
                part.seed = written[0].seed if written[0].seed is not None else part.seed
            if written and not part.line.retake:
                self._find_file(part, side_files(part.line.output))
        in_use = {part.seed for part in parts}
        for part in parts:  # An edited line is known only by the name of its file.
            if part.seed is None and (seed := journal.last_seed(part.line.output)) not in in_use:
                part.seed = seed
            if (
                part.seed is not None
                and not part.entry.keys
                and journal.last_seed(part.line.output) is not None
            ):
                part.reason = part.reason or "its file has no take"

    def move(self) -> None:
        """Copies all files aside before it writes any, as one's new name may be the next one's old name."""
        for part, source in self._moves.items():
            if source != (aside := self._folder / delivery(part)):
                with source.open("rb") as old, writing_whole(aside) as copy:
                    shutil.copyfileobj(old, copy)
        for part in self._moves:
            content = (self._folder / delivery(part)).read_bytes()
            self._journal.write(part.line.output, content, [delivery(part)], part.seed)
        for part in self._moves:
            (self._folder / delivery(part)).unlink()

    def _written(self, part: Part[Line], form: AudioFormat) -> list[Written]:
        """Returns the files that were written for the line, and not for another that repeats it."""
        return [
            each
            for each in self._journal.written_from(part.line.output.parent, delivery(part, form))
            if (
                each.seed == part.seed
                if part.entry.keys
                else not any(self._takes.of(part.request.fingerprint, each.seed))
            )
        ]

    def _find_file(self, part: Part[Line], side_files: list[Path]) -> None:
        intact = [each.path for each in self._written(part, part.line.audio_format) if each.is_intact()]
        aside = self._folder / delivery(part)
        if part.line.output in intact and all(map(Path.exists, side_files)):
            self.kept.add(part)
        elif not side_files and (intact or aside.exists()):
            self.kept.add(part)
            self._moves[part] = intact[0] if intact else aside
