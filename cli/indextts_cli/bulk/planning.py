"""Decides which lines must be spoken, and with which seed. A take stays unless it must go."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from indextts_client import AsyncClient, Speech, Unavailable

from ..console import note, warn
from .fingerprints import digest
from .resume import MadeBy, Record, Takes
from .utterances import U, Utterance

MOST_NAMED = 5
LIMIT = "max_text_tokens_per_segment"
READING_LIMIT = 120  # Stored readings are digests of segments of this many tokens, so it must never change.


class Planner:
    """Compares what each kept take was made by with what the server would do now."""

    def __init__(self, client: AsyncClient, force: bool) -> None:
        self._client, self._force = client, force
        self._model: str | None = None
        self._limit: int | None = None

    async def to_speak(
        self, lines: Sequence[U], is_kept: Callable[[U], bool], takes_of: Callable[[U], Takes]
    ) -> list[U]:
        """Returns the lines to speak, each with the seed that it had before, unless it is to be retaken."""
        kept = [line for line in lines if not line.retake and is_kept(line)]
        known = {line: record.made_by for line in kept if (record := takes_of(line).latest(line))}
        current = set(kept)
        if known and not await self._server_answers():
            warn("no server answers, so a change of its glossary or its model would not be noticed")
        elif known:
            current -= await self._outdated(known)

        left = [line for line in lines if line not in current]
        for line in left:
            takes = takes_of(line)
            line.earlier_seed = takes.earlier_seed(line)
            if line.retake:
                line.controls["seed"] = None
            elif line.earlier_seed is not None and (takes.latest(line) or "seed" not in line.controls):
                line.controls["seed"] = line.earlier_seed
        return left

    async def record_of(self, line: Utterance, key: str, speech: Speech) -> Record:
        made_by = MadeBy(await self._model_name(), await self._reading(line))
        return Record(line.name, line.fingerprint, key, speech.seed, made_by)

    async def _server_answers(self) -> bool:
        """A server whose queue is full takes no requests, but it still reads texts."""
        with suppress(Unavailable):
            return await self._client.takes_requests() or await self._client.has_model("tts")
        return False

    async def _outdated(self, known: dict[U, MadeBy]) -> set[U]:
        """Returns the lines whose takes must go, because the server's reading or its model has changed."""
        model = await self._model_name()
        by_another = {line: made.model for line, made in known.items() if made.model not in ("", model)}
        if by_another:
            outcome = (
                "are spoken again, with their seeds" if self._force else "are kept; --force speaks them again"
            )
            other = next(iter(by_another.values()))
            warn(f"the server has {model}. Takes by {other} ({len(by_another)}) {outcome}")
        comparable = (line for line in known if line not in by_another)
        reread = [line for line in comparable if await self._reading(line) != known[line].reading]
        if reread:
            places = ", ".join(line.place for line in reread[:MOST_NAMED])
            more = ", ..." if len(reread) > MOST_NAMED else ""
            note(f"the server reads these differently now, as after a change of glossary: {places}{more}")
        return {*reread, *by_another} if self._force else set(reread)

    async def _reading(self, line: Utterance) -> str:
        """Returns a digest of the words that the server reads, which no default of the server changes."""
        if self._limit is None:
            self._limit = int(min(READING_LIMIT, (await self._client.limits())[LIMIT]))
        controls: dict[str, Any] = line.controls | {LIMIT: line.controls.get(LIMIT) or self._limit}
        reading = await self._client.read(line.text, **controls)
        return digest([segment.spoken for segment in reading.segments])

    async def _model_name(self) -> str:
        if self._model is None:
            self._model = (await self._client.info()).model
        return self._model


def has_what_is_asked(line: Utterance, take: Speech | None) -> bool:
    return take is not None and ("words" in take.details or not line.controls.get("word_timestamps"))
