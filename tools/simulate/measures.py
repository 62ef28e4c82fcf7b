"""Measures a server on a simulated card. Each function gives rows of a title and a figure."""

import asyncio
import statistics
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from bench.served.scene import TURNS, compare
from bench.standard import CODES, TEXT, voice
from indextts_cli.loadtest.listeners import gateway_listener, server_listener
from indextts_cli.loadtest.rounds import Round, run_round
from indextts_client import AsyncClient

from .server import SimulatedServer

Rows = dict[str, str]
STANDARD: dict[str, Any] = {"max_mel_tokens": CODES}
SPEECH_SECONDS = 5
RUNS = 21
CALLERS = 96  # So many keep the decoder's batch full.
BATCH_CALLERS = 8
PATIENCE_SECONDS = 5


async def lone(simulated: SimulatedServer, seconds: float) -> Rows:
    """Compares with the time for which the card was busy meanwhile, which is its own time for the work."""

    async def timed(act: Callable[[], Awaitable[tuple[float, float]]]) -> tuple[float, str]:
        times = []
        for _ in range(RUNS):
            await asyncio.sleep(0.05)
            before = now()
            times.append([end - start for start, end in zip(before, await act(), strict=True)])
        wall, card = (1000 * statistics.median(column) for column in zip(*times, strict=True))
        return wall / 1000, f"{wall:.1f} ms, {wall / card:.2f} times the card's {card:.1f}"

    def now() -> tuple[float, float]:
        return time.monotonic(), simulated.card.busy_seconds()

    async def whole() -> tuple[float, float]:
        speech = await client.speak(TEXT, **STANDARD)
        assert len(speech.codes) == CODES, "the talker stopped early"
        return now()

    async def first_audio() -> tuple[float, float]:
        async with client.stream(TEXT, **STANDARD) as chunks:
            return [now() async for _ in chunks][0]  # noqa: RUF015  The rest must end before the next run.

    async with AsyncClient(simulated.server.grpc) as client:
        (seconds, of_whole), (_, of_first) = await timed(whole), await timed(first_audio)
    factor = f"{seconds / SPEECH_SECONDS:.4f}"
    return {"A lone request": of_whole, "Its real-time factor": factor, "Its first audio": of_first}


async def host(simulated: SimulatedServer, seconds: float) -> Rows:
    """Counts all that the server's processes do, also between requests, for 5 streams a second."""
    async with gateway_listener(simulated.server.gateway, "", TEXT, STANDARD) as listen:
        await run_round(listen, 5, 1, PATIENCE_SECONDS)
        before = simulated.cpu_seconds()
        heard = await run_round(listen, 5, seconds, PATIENCE_SECONDS)
        used = {
            name: 1000 * each / heard.audio_seconds
            for name, each in (simulated.cpu_seconds() - before).most_common()
        }
    each = ", ".join(f"{name} {cost:.1f}" for name, cost in used.items() if cost >= 0.05)
    return {"Host CPU for a second of streamed speech": f"{sum(used.values()):.1f} ms: {each}"}


async def scene(simulated: SimulatedServer, seconds: float) -> Rows:
    async with AsyncClient(simulated.server.grpc) as client:
        for name in (names := ["Ann", "Bob", "Eve"]):
            await client.register_voice(name, voice())
        lines = [(names[number % len(names)], TEXT) for number in range(TURNS)]
        return await compare(client, lines, STANDARD, rounds=max(1, int(seconds // 4)))


async def throughput(simulated: SimulatedServer, seconds: float) -> Rows:
    async with AsyncClient(simulated.server.grpc) as client:
        whole = await _rate(partial(_speak, client), seconds)
        streamed = await _rate(partial(_stream, client), seconds)
    figures = f"{whole * SPEECH_SECONDS:.0f} whole, {streamed * SPEECH_SECONDS:.0f} streamed"
    return {"Seconds of speech a second, under load": f"{figures}, which is {streamed / whole:.2f}"}


async def arrivals(simulated: SimulatedServer, seconds: float) -> Rows:
    async with server_listener([simulated.server.grpc], None, TEXT, STANDARD) as listen:
        await run_round(listen, 10, 1, PATIENCE_SECONDS)
        return {"10 streams a second": _describe(await run_round(listen, 10, seconds, PATIENCE_SECONDS))}


async def overload(simulated: SimulatedServer, seconds: float) -> Rows:
    """The capacity is the streams a second that the server gets through when it has nothing else to do."""
    async with AsyncClient(simulated.server.grpc) as client:
        rate = 3 * await _rate(partial(_stream, client), seconds / 2)
        async with (
            _repeated(partial(_speak, client), BATCH_CALLERS) as batch,
            server_listener([simulated.server.grpc], None, TEXT, STANDARD) as listen,
        ):
            heard = await run_round(listen, rate, seconds, PATIENCE_SECONDS)
    title = f"{rate:.0f} streams a second, three times the capacity, beside a batch"
    return {title: f"{_describe(heard)}; the batch got {len(batch)} done"}


def _describe(heard: Round) -> str:
    median, slow = (1000 * heard.first_audio(percentile) for percentile in (50, 95))
    first = f"first audio {median:.0f} ms, 95th percentile {slow:.0f}"
    return f"{first}; {heard.ran_dry} of {heard.begun} ran dry, and {heard.unserved} were not served"


async def _speak(client: AsyncClient) -> None:
    await client.speak(TEXT, **STANDARD)


async def _stream(client: AsyncClient) -> None:
    async with client.stream(TEXT, **STANDARD) as chunks:
        async for _ in chunks:
            pass


async def _rate(request: Callable[[], Awaitable[None]], seconds: float) -> float:
    """Returns the requests a second, once the first wave of them has ended."""
    async with _repeated(request, CALLERS) as ends:
        while len(ends) < CALLERS // 2:
            await asyncio.sleep(0.1)
        before, waited = len(ends), 0.0
        while len(ends) == before:  # On a slow host, a short time may see no request end.
            await asyncio.sleep(seconds)
            waited += seconds
        return (len(ends) - before) / waited


@asynccontextmanager
async def _repeated(request: Callable[[], Awaitable[None]], callers: int) -> AsyncIterator[list[float]]:
    """Has each caller send one request after another. Yields the times at which they end."""
    ends: list[float] = []

    async def call() -> None:
        while True:
            await request()
            ends.append(time.monotonic())

    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(call()) for _ in range(callers)]
        yield ends
        for task in tasks:
            task.cancel()
    await asyncio.sleep(1)  # The server drops what was cancelled.
