"""Decides which lines must be spoken, and with which seed. A take stays unless it must go."""

import asyncio
from argparse import Namespace
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Generic

from indextts_client import AsyncClient, Speech, Unavailable

from ..bulk.utterances import U, for_each, speak_all
from ..console import note, warn
from .choice import Chooser, Suits
from .fingerprints import Request, audible_controls, exact_fingerprints
from .old_takes import OldTakes
from .parts import Part
from .places import Places
from .readings import LIMIT, Reader
from .recognition import recognise
from .script import Entry, Script
from .store import Take, Takes, new_key

READINGS_AT_ONCE = 16
MOST_NAMED = 20


class Plan(Generic[U]):
    """Gives each line of a script its take, and has those spoken that are left without one."""

    parts: list[Part[U]]
    takes: Takes

    def __init__(self, client: AsyncClient, arguments: Namespace, places: Places) -> None:
        self._client, self._arguments, self._places = client, arguments, places
        self._reader: Reader | None = None
        self._absence: Unavailable | None = None
        self._model = self._default_voice = ""
        self._adopted: list[Take] = []
        self._deleted: list[Entry] = []

    async def make(self, lines: Sequence[U], suits: Suits) -> None:
        controls = await audible_controls(self._client, lines)
        if self._places.has_any() or not self._arguments.dry_run:
            await self._meet_server()
        exact = exact_fingerprints([line.text for line in lines], controls)
        self.parts = []
        for number, line in enumerate(lines):
            request = Request.of(line.text, controls[number], self._default_voice)
            entry = Entry(request.fingerprint, line.text, line.label)
            self.parts.append(Part(line, number, request, exact[number], entry))

        # 1. Find the takes, and the script as it was last run.
        old = OldTakes(self.parts, controls)

        def lines_in(takes: Takes) -> int:
            return sum(self._has_take(part, takes) or old.has(part, takes) for part in self.parts)

        self.takes = self._places.open(len(lines), lines_in)
        self._script = Script(self._places.script, self.takes.folders)
        self.takes.home = self._script.folder

        # 2. Work out which earlier line each line is, and so which takes it has had.
        held = self._follow_lines()
        self._adopted = old.adopt(self.takes, held)

        # 3. Choose among those, and among the takes that no line holds.
        held |= {take.key for take in self._adopted}
        force, dry_run = self._arguments.force, self._arguments.dry_run
        chooser = Chooser(self.takes, held, suits, self._reader, self._model, force, dry_run)
        await for_each(self.parts, chooser.choose, READINGS_AT_ONCE)
        old.lend_seeds(self.takes)
        for model, count in chooser.by_other_models.items():
            warn(f"the server has {self._model}. Takes by {model} ({count}) are kept; --force replaces them")

    def explain(self, left: Sequence[Part[U]]) -> None:
        """Says which lines are spoken again, and why. A dry run names them all."""
        by_reason = defaultdict(list)
        for part in left:
            by_reason[part.reason or "it is new" * (len(left) < len(self.parts))].append(part.line.place)
        by_reason.pop("", None)
        for reason, places in by_reason.items():
            named = places if self._arguments.dry_run else places[:MOST_NAMED]
            for place in named:
                note(f"{place} is spoken, because {reason}")
            if len(named) < len(places):
                note(f"so are {len(places) - len(named)} more; --dry-run names them all beforehand")

    def store(self, left: Sequence[Part[U]]) -> None:
        """Stores the plan. Until now, no file but a take has been written."""
        if self._absence and left:
            raise self._absence
        self._places.move_in(self.takes.home)
        if self._absence:
            warn(
                "no server answers, so a change of its voice, its glossary or its model would not be noticed"
            )
            return  # Without the default voice, what would be stored could not be trusted.
        for take in self._adopted:
            self.takes.add_to_index(self.takes.get(take.key) or take)
        self._script.save([*(part.entry for part in self.parts), *self._deleted])

    async def speak(self, left: Sequence[Part[U]], speak: Callable[[Part[U]], Awaitable[None]]) -> None:
        for part in left:
            part.line.controls["seed"] = None if part.line.retake else part.seed
        await speak_all(
            [(part.line.place, partial(speak, part)) for part in left], self._arguments.concurrency
        )

    async def keep(self, part: Part[U], speech: Speech, fit: tuple[float, ...] = ()) -> None:
        """Stores a line's new take."""
        assert self._reader
        for warning in speech.warnings:
            warn(f"{part.line.place}: {warning}")
        reading = await self._reader.reading(part.line)
        take = Take(new_key(speech.seed), speech.seed, part.request, self._model, reading, fit)
        await asyncio.to_thread(self.takes.save, take, speech)
        if part.line.retake and part.seed is not None:
            print(f"{part.line.title} now has seed {speech.seed}; it had {part.seed}", flush=True)
        part.give(take)
        self._script.update(part.number, part.entry)

    def _has_take(self, part: Part[U], takes: Takes) -> bool:
        if part.request.controls["ref_audio"]:
            return any(takes.of(part.request.fingerprint))
        voices = takes.default_voices  # No server says which is its default.
        return any(any(takes.of(part.request.with_default_voice(voice).fingerprint)) for voice in voices)

    async def _meet_server(self) -> None:
        try:
            info = await self._client.info()
            self._reader = Reader(self._client, (await self._client.limits())[LIMIT])
            self._model, self._default_voice = info.model, info.default_voice
        except Unavailable as error:
            self._absence = error

    def _follow_lines(self) -> set[str]:
        """Gives each line the takes of the earlier line that it is. Returns those that are of its request."""
        earlier = self._script.earlier({part.line.text for part in self.parts})
        if not self._reader:
            self._assume_default_voice(earlier)
        found = recognise(earlier, [part.entry for part in self.parts])
        for number, entry in found.items():
            self.parts[number].entry.keys = entry.keys.copy()
        followed = set(map(id, found.values()))
        self._deleted = [
            replace(each, is_deleted=True) for each in earlier if each.keys and id(each) not in followed
        ]
        return {
            take.key
            for entry in [*(part.entry for part in self.parts), *self._deleted]
            for take in filter(None, map(self.takes.get, entry.keys))
            if take.request.fingerprint == entry.fingerprint
        }

    def _assume_default_voice(self, earlier: list[Entry]) -> None:
        """Without a server, the default voice is taken to be that of the last run."""
        last_takes = filter(None, (self.takes.get(entry.keys[-1]) for entry in earlier if entry.keys))
        voice = next(filter(None, (take.request.default_voice for take in last_takes)), "")
        for part in self.parts:
            if not part.request.controls["ref_audio"]:
                part.request = part.request.with_default_voice(voice)
                part.entry.fingerprint = part.request.fingerprint
