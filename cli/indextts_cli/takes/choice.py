"""Chooses one line's take, or else says why it must be spoken, and with which seed."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from indextts_client import Speech

from .fingerprints import Request
from .parts import Part
from .readings import Reader, may_sound_alike
from .store import Take, Takes, new_key

Suits = Callable[[Any, Take, Speech], bool]  # It tells whether a take's pace is right for a line's time.
MOST_TRIED = 20  # A request and a seed have several takes only for other readings, models or times.
GONE = "its take has gone"
CHANGED_NAMES = {"ref_audio": "voice", "emo_audio": "emotion clip"}


@dataclass
class Chooser:
    """Compares takes with what the server would do now. Without a server, it has no `reader`."""

    takes: Takes
    held: set[str]  # These takes are some line's, and no other line gets one of them by chance.
    suits: Suits
    reader: Reader | None
    model: str
    force: bool
    dry_run: bool
    by_other_models: Counter[str] = field(default_factory=Counter)
    _unheld: dict[str, list[Take]] = field(default_factory=dict)

    async def choose(self, part: Part[Any]) -> None:
        history = [take for key in reversed(part.entry.keys) if (take := self.takes.get(key))]
        last = history[0] if history else None
        candidates = self._candidates(part, history)
        if part.line.retake:
            part.reason = "a retake was asked for"
            return
        objections = []
        for take in candidates:
            speech = await asyncio.to_thread(self.takes.load, take.key)
            objections.append(await self._objection(part, take, speech))
            if not objections[-1]:
                return await self._keep(part, take)
        if not candidates and last and last.seed == part.seed and await self._retype(part, last):
            return
        part.is_outdated = any(each != GONE for each in objections) if candidates else bool(last)
        if last and last not in candidates:
            part.reason = _change(last.request, part.request)
        else:
            part.reason = next(iter(objections), "")

    def _candidates(self, part: Part[Any], history: list[Take]) -> list[Take]:
        """Settles the line's seed, and returns the takes of its request with that seed, its own first."""
        asked, fingerprint = part.request.seed, part.request.fingerprint

        def has_seed_to_keep(take: Take) -> bool:
            # A retake's seed outlasts the --seed that it was drawn under, but not a seed in the line itself.
            return asked in (None, take.seed) or (asked == take.request.seed and not part.line.has_own_seed)

        own = [take for take in history if take.request.fingerprint == fingerprint]
        if not own:
            own = list(islice(filter(has_seed_to_keep, self._spares(fingerprint)), 1))
            self.held.update(take.key for take in own)
        seeded = next(filter(has_seed_to_keep, [*own, *history]), None)
        part.seed = seeded.seed if seeded else asked
        others = islice(self.takes.of(fingerprint, part.seed), MOST_TRIED) if part.seed is not None else []
        return list({take.key: take for take in [*own, *others] if take.seed == part.seed}.values())

    def _spares(self, fingerprint: str) -> Iterator[Take]:
        """Yields a request's takes that no line holds, the newest first."""
        if fingerprint not in self._unheld:
            self._unheld[fingerprint] = [
                take for take in self.takes.of(fingerprint) if take.key not in self.held
            ]
        return (take for take in self._unheld[fingerprint] if take.key not in self.held)

    async def _objection(self, part: Part[Any], take: Take, speech: Speech | None) -> str:
        """Says why a take of the line's own request cannot stay, if it cannot."""
        if not speech:
            return GONE
        if part.line.controls.get("word_timestamps") and "words" not in speech.details:
            return "its word times are wanted"
        if not self.suits(part.line, take, speech):
            return "its time has changed"
        if self.force and self._is_by_another(take):
            return "another model made its take"
        # Two versions of IndexTTS spell the same reading differently.
        is_comparable = take.reading and take.model.split()[:1] in ([], self.model.split()[:1])
        if self.reader and is_comparable:
            is_same = await self.reader.reading(part.line) == take.reading
            return "" if is_same else "it is read differently now, as after a change of glossary"
        return "" if take.request.glossary == part.request.glossary else "the glossary has changed"

    async def _keep(self, part: Part[Any], take: Take) -> None:
        if self._is_by_another(take):
            self.by_other_models[take.model] += 1
        elif (
            self.reader
            and not self.dry_run
            and (not take.reading or take.request.glossary != part.request.glossary)
        ):
            # Later runs can then notice a change of reading, or do without a server.
            request = replace(take.request, glossary=part.request.glossary)
            take = replace(take, request=request, reading=await self.reader.reading(part.line))
            self.takes.add_to_index(take)
        part.give(take)

    async def _retype(self, part: Part[Any], last: Take) -> bool:
        """Keeps a line's audio through an edit that is not heard, such as 10 for ten."""
        if not self.reader or not may_sound_alike(last.request, part.request):
            return False
        speech = self.takes.load(last.key)
        if not speech or not (speech := await self.reader.retyped(part.line, last.request, speech)):
            return False
        reading = await self.reader.reading(part.line)
        take = replace(last, key=new_key(last.seed), request=part.request, reading=reading)
        if await self._objection(part, take, speech):
            return False
        if not self.dry_run:
            await asyncio.to_thread(self.takes.save, take, speech)
        part.give(take)
        return True

    def _is_by_another(self, take: Take) -> bool:
        return bool(self.reader) and take.model not in ("", self.model)


def _change(before: Request, now: Request) -> str:
    names = sorted(before.controls.keys() | now.controls.keys())
    changed = [
        CHANGED_NAMES.get(each, each) for each in names if before.controls.get(each) != now.controls.get(each)
    ]
    if changed == ["voice"] and before.text == now.text and before.default_voice and now.default_voice:
        return "the server's default voice has changed"
    changed = ["text"] * (before.text != now.text) + changed or ["seed"]
    return f"its {' and '.join(changed)} {'have' if changed[1:] else 'has'} changed"
