"""Gives lines the takes that releases before 0.3.0 stored, which hold only a digest of their request."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..bulk.utterances import Utterance
from .fingerprints import digest, exact_fingerprints
from .parts import Part
from .recognition import recognise
from .script import Entry
from .store import OldTake, Take, Takes

OTHER_TIMES = (0.0, 0.0)


class OldTakes:
    """Finds them by the fingerprints that the lines would have had then."""

    def __init__(self, parts: Sequence[Part[Any]], controls: Sequence[dict[str, Any]]) -> None:
        self._parts = parts
        plain = [{name: value for name, value in each.items() if name != "glossary"} for each in controls]
        self._without_glossary = exact_fingerprints([part.line.text for part in parts], plain)

    def has(self, part: Part[Any], takes: Takes) -> bool:
        return self._find(part, takes) is not None

    def adopt(self, takes: Takes, held: set[str]) -> list[Take]:
        """Adds its old take to each line that has none of its request, and returns them for the index."""
        adopted = []
        for part in self._parts:
            earlier = filter(None, map(takes.get, part.entry.keys))
            if any(take.request.fingerprint == part.request.fingerprint for take in earlier):
                continue
            if (take := self._find(part, takes)) and take.key not in held and not takes.get(take.key):
                takes.note(take)
                adopted.append(take)
                part.entry.keys.append(take.key)
        return adopted

    def lend_seeds(self, takes: Takes) -> None:
        """Gives a line that was edited since the seed of its old take, which is known by its text or name."""
        left = [part for part in self._parts if part.seed is None]
        if not left:
            return
        olds = [*(_listed(takes, key) for key in takes.unlisted()), *takes.old.values()]
        in_use = {part.seed for part in self._parts}
        newest = {old.name or old.key: old for old in olds if old and not takes.get(old.key)}
        earlier = [
            Entry(old.key, _text_of(takes, old.key), old.name, [str(old.seed)])
            for old in reversed(newest.values())
            if old.seed not in in_use
        ]
        lines = [Entry(part.request.fingerprint, part.line.text, part.line.name) for part in left]
        for index, entry in recognise(earlier, lines).items():
            left[index].seed, left[index].reason = int(entry.keys[0]), "it has changed"

    def _find(self, part: Part[Any], takes: Takes) -> Take | None:
        as_asked = part.exact_fingerprint, part.request
        before_glossary = self._without_glossary[part.number], replace(part.request, glossary="")
        for exact, request in (as_asked, before_glossary):
            fingerprint, key = _names(part.line, exact)
            if old := takes.old.get(fingerprint) or (takes.has_file(key) and _listed(takes, key)):
                fit = part.line.fit if old.key == key else OTHER_TIMES
                return Take(old.key, old.seed, request, old.model, old.reading, fit)
        return None


def has_old_takes(folder: Path) -> bool:
    return any("-" not in path.stem for path in folder.glob("*.npz"))


def _names(line: Utterance, exact: str) -> tuple[str, str]:
    """Returns the fingerprint that the index had for a line, and the key of a take made for it."""
    if not line.fit:
        return exact, exact
    return digest(exact, line.has_own_seed), digest(exact, *line.fit, line.has_own_seed)


def _listed(takes: Takes, key: str) -> OldTake | None:
    """Stands in for the entry of a take from before there was an index."""
    details = takes.details(key)
    return OldTake(key, details["seed"], "", "", "") if details else None


def _text_of(takes: Takes, key: str) -> str:
    return "".join(segment["text"] for segment in (takes.details(key) or {}).get("segments", []))
