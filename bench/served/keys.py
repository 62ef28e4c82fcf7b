"""Times one key's short request alone, and beside a queue of another key's requests."""

import argparse
import asyncio
import statistics
import time
from contextlib import closing
from pathlib import Path

import aiohttp

from ..compare.contenders import TritonServer

SHORT = "Good morning, my friend."
QUEUED = "The train will not open the door today. My friend can speak with your server."
SETTLE_SECONDS = 3


async def seconds_to_speak(session: aiohttp.ClientSession, key: str, text: str, **fields: object) -> float:
    began, body = time.perf_counter(), {"input": text, "seed": 1, **fields}
    async with session.post(
        "/v1/audio/speech", json=body, headers={"Authorization": f"Bearer {key}"}
    ) as answer:
        await answer.read()
    return time.perf_counter() - began


async def compare(gateway: str, queued: int, runs: int, **fields: object) -> tuple[float, float, float]:
    """Returns the median alone, and the median and the longest beside the queue."""
    limits = {"connector": aiohttp.TCPConnector(limit=0), "timeout": aiohttp.ClientTimeout()}
    async with aiohttp.ClientSession(gateway, raise_for_status=True, **limits) as session:  # type: ignore[arg-type]

        async def keep_one_queued() -> None:
            while True:
                await seconds_to_speak(session, "busy", QUEUED, **fields)

        async def time_short_ones() -> list[float]:
            return [await seconds_to_speak(session, "other", SHORT, **fields) for _ in range(runs)]

        alone = await time_short_ones()
        async with asyncio.TaskGroup() as group:
            queue = [group.create_task(keep_one_queued()) for _ in range(queued)]
            await asyncio.sleep(SETTLE_SECONDS)
            beside = await time_short_ones()
            for task in queue:
                task.cancel()
    await asyncio.sleep(SETTLE_SECONDS)
    return statistics.median(alone), statistics.median(beside), max(beside)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repository", type=Path, required=True)
    parser.add_argument("--queued", type=int, default=200)
    parser.add_argument("--runs", type=int, default=7)
    options = parser.parse_args()
    gateway = "--gateway", "--gateway-port=0", "--api-key=busy", "--api-key=other"
    with closing(TritonServer("server", options.repository, *gateway)) as server:
        print("| Requests | Alone, s | Beside the queue, s | Longest, s | Ratio of the medians |")
        for name, streams in {"whole": False, "streamed": "audio"}.items():
            alone, beside, longest = asyncio.run(
                compare(server.gateway, options.queued, options.runs, stream=streams)
            )
            print(
                "", name, *(f"{each:.2f}" for each in (alone, beside, longest, beside / alone)), "", sep=" | "
            )


if __name__ == "__main__":
    main()
