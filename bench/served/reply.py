"""Sends the WebSocket a reply of four sentences as a language model would, and plays it in real time."""

import argparse
import json
import re
import threading
import time
from contextlib import closing
from pathlib import Path

from websockets.sync.client import connect

from indextts_runtime.metrics import ENGINE

from ..compare.contenders import TritonServer
from ..compare.live import longest_gap
from ..metrics import settled_totals

TEXT = (
    "Good morning, the coffee is ready now. Please close the garden door again. "
    "The train will not open the door today. My friend can speak with your server."
)
TOKEN_SECONDS = 0.02
BYTES_PER_SECOND = 2 * 24000


def flow_seconds(server: TritonServer) -> float:
    """Returns the time that S2Mel's engine has taken so far."""
    return settled_totals(server.metrics)[ENGINE.name, "s2mel", ""]


def converse(gateway: str, **config: object) -> list[tuple[float, float]]:
    """Returns when each frame came, and its seconds of audio."""
    with connect(f"{gateway.replace('http', 'ws')}/v1/audio/speech/stream", proxy=None) as socket:

        def write() -> None:
            for token in re.findall(r" ?\w+|\S", TEXT):
                socket.send(json.dumps({"type": "input.text", "text": token}))
                time.sleep(TOKEN_SECONDS)
            socket.send(json.dumps({"type": "input.done"}))

        socket.send(json.dumps({"type": "session.config", "response_format": "pcm", "seed": 1, **config}))
        began, arrivals = time.perf_counter(), []
        threading.Thread(target=write).start()
        for frame in socket:
            if isinstance(frame, bytes):
                arrivals.append((time.perf_counter() - began, len(frame) / BYTES_PER_SECOND))
            elif json.loads(frame)["type"] == "session.done":
                break
    return arrivals


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repository", type=Path, required=True)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    forms: dict[str, dict[str, object]] = {
        "whole text": {},
        "whole sentences": {"split_granularity": "sentence"},
        "streamed": {"split_granularity": "sentence", "stream_audio": True},
    }
    with closing(TritonServer("server", options.repository, "--gateway", "--gateway-port=0")) as server:
        print("| Form | Flow engine, s | First audio, s | Longest gap, s |")
        before = flow_seconds(server)
        for name in [*forms] * options.runs:
            arrivals, after = converse(server.gateway, **forms[name]), flow_seconds(server)
            figures = (f"{each:.2f}" for each in (after - before, arrivals[0][0], longest_gap(arrivals)))
            print("", name, *figures, "", sep=" | ")
            before = after


if __name__ == "__main__":
    main()
