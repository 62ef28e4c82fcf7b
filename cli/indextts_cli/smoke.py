"""Checks any running server through its public interface: `python -m indextts_cli.smoke HOST:PORT`"""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from indextts_client import Client, IndexTTSError, InvalidRequest

REQUEST: dict[str, Any] = {"text": "This is a short check of the server.", "max_mel_tokens": 60, "seed": 1}


def checks(client: Client) -> Iterator[tuple[str, bool]]:
    """Yields each claim about the server, and whether it holds."""
    speech = client.speak(**REQUEST)
    peak = np.abs(speech.samples).max(initial=0)
    yield "it makes sound at 22,050 Hz, within -1 to 1", speech.sample_rate == 22050 and 0.01 < peak <= 1
    yield "details describe the audio", abs(speech.segments[-1].end - speech.seconds) < 1e-6

    again = client.speak(**REQUEST).samples
    same = again.shape == speech.samples.shape and np.allclose(again, speech.samples, atol=0.02)
    yield "a seed repeats a result", same
    with ThreadPoolExecutor(4) as pool:
        others = list(pool.map(lambda seed: client.speak(**REQUEST | {"seed": seed}).samples, range(2, 6)))
    yield "four requests at once get four answers", len({samples.tobytes() for samples in others}) == 4

    try:
        client.speak(**REQUEST, ref_audio=b"not audio")
        refused_input = ""
    except InvalidRequest as error:
        refused_input = error.input_name
    yield "bad input is refused by name", refused_input == "ref_audio"


def main(url: str) -> None:
    failed = 0
    try:
        with Client(url) as client:
            for claim, holds in checks(client):
                print("ok    " if holds else "FAILED", claim, flush=True)
                if not holds:
                    failed += 1
    except IndexTTSError as error:
        sys.exit(f"error: {error}")
    sys.exit(f"{failed} checks failed" if failed else 0)


if __name__ == "__main__":
    main(sys.argv[1])
