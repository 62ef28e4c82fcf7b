"""Holds a key to its `max_concurrent`. Its further texts wait here, where they cost the servers nothing."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import islice

from ..errors import ApiError
from .keys import Key

MAX_WAITING = 256  # Each may hold a connection, and those are for all keys.


class Concurrency:
    """Keeps a line for each key, of which the first `max_concurrent` run."""

    def __init__(self) -> None:
        self._lines = defaultdict[str, dict[asyncio.Event, int | None]](dict)

    @asynccontextmanager
    async def place(self, key: Key, may_wait: bool = True) -> AsyncIterator[None]:
        line, limit, turn = self._lines[key.name], key.max_concurrent, asyncio.Event()
        if limit and len(line) >= limit + MAX_WAITING * may_wait:
            message = f"this key may have {limit} texts spoken at once, and has {len(line)} already"
            raise ApiError(429, message, "rate_limit_exceeded", headers={"Retry-After": "1"})
        line[turn] = limit
        try:
            _start_first(line)
            await turn.wait()
            yield
        finally:
            del line[turn]
            _start_first(line)


def _start_first(line: dict[asyncio.Event, int | None]) -> None:
    """The limit is that of the latest to come, as the file of keys may have changed."""
    for turn in islice(line, next(reversed(line.values()), None)):
        turn.set()
