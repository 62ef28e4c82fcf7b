"""Times a scene of 20 turns as one request, beside its lines sent side by side and one after another."""

import argparse
import asyncio
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from indextts_client import AsyncClient

from ..compare.contenders import TritonServer
from ..standard import ROOT

TURNS = 20
Line = tuple[str, str]  # It has a voice's name, and a text.


def pocket_lines() -> list[Line]:
    """Returns the pocket model's held-out sentences, whose two voices take turns."""
    rows = (
        line.split("|") for line in (ROOT / "pocket/sentences.lst").read_text(encoding="utf-8").splitlines()
    )
    return [(Path(clip).stem, text) for _, text, clip in rows][:TURNS]


def scene_of(lines: list[Line]) -> str:
    return "\n".join(f'<voice name="{voice}">{text}</voice>' for voice, text in lines)


async def compare(
    client: AsyncClient, lines: list[Line], controls: dict[str, Any], rounds: int
) -> dict[str, str]:
    """The three ways take turns, and each ratio is computed round by round."""

    async def as_one() -> None:
        await client.speak(scene_of(lines), **controls)

    async def side_by_side() -> None:
        await asyncio.gather(*(client.speak(text, voice=voice, **controls) for voice, text in lines))

    async def one_after_another() -> None:
        for voice, text in lines:
            await client.speak(text, voice=voice, **controls)

    await as_one()  # This encodes the voices.
    times: dict[str, list[float]] = {}
    for way in [as_one, side_by_side, one_after_another] * rounds:
        began = time.perf_counter()
        await way()
        times.setdefault(way.__name__.replace("_", " "), []).append(time.perf_counter() - began)
    own = times.pop("as one")
    rows = {f"A scene of {len(lines)} turns as one request": f"{statistics.median(own):.2f} s"}
    for name, seconds in times.items():
        ratios = [theirs / ours for theirs, ours in zip(seconds, own, strict=True)]
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        rows[f"Its lines {name}"] = f"{statistics.median(ratios):.2f} times as long ({spread})"
    return rows


async def measure(url: str, turns: int, rounds: int) -> dict[str, str]:
    async with AsyncClient(url) as client:
        for clip in (ROOT / "pocket/voices").glob("*.wav"):
            await client.register_voice(clip.stem, clip)
        return await compare(client, pocket_lines()[:turns], {"temperature": 0}, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repository", type=Path, required=True)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--turns", type=int, default=TURNS)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as voices,
        closing(TritonServer("server", options.repository, f"--voices-dir={voices}")) as server,
    ):
        for title, figure in asyncio.run(measure(server.address, options.turns, options.runs)).items():
            print(f"{title}: {figure}")


if __name__ == "__main__":
    main()
