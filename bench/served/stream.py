"""Times a stream beside the same request to `tts`, through the real server. The two take turns."""

import argparse
import statistics
import time
from pathlib import Path
from typing import Any

import psutil
from tritonclient import grpc

from indextts_cli.local_server import local_server
from indextts_runtime.audio.features import SAMPLE_RATE
from indextts_runtime.manifest.manifests import Manifest

from ..calls import call, stream
from ..standard import voice

TEXT = (
    b"The morning train left the station on time, and nobody on board was surprised when it reached "
    b"the little harbour town a few minutes before the first boats came in"
)
SEMANTIC_FRAMES = 500  # 10 s.


def server_cpu_seconds() -> float:
    times = [child.cpu_times() for child in psutil.Process().children(recursive=True)]
    return sum(each.user + each.system for each in times)


def answers(
    client: grpc.InferenceServerClient, model: str, values: dict[str, Any]
) -> list[tuple[float, float]]:
    """Returns when each answer came, and the seconds of audio in it."""
    began = time.perf_counter()
    return [
        (time.perf_counter() - began, len(x["audio"]) / SAMPLE_RATE) for x in stream(client, model, values)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repository", type=Path, required=True)
    parser.add_argument("--voice", type=Path, help="(default: the standard one, of 5 s)")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()

    codes = SEMANTIC_FRAMES // Manifest.load(arguments.repository).s2mel.frames_per_code
    clip = (arguments.voice or Path(voice())).read_bytes()
    request = {"text": TEXT, "ref_audio": clip, "max_mel_tokens": codes, "seed": 0}
    results: dict[str, list[tuple[float, ...]]] = {"tts": [], "tts_stream": []}
    with local_server(arguments.repository) as url, grpc.InferenceServerClient(url) as client:
        quick = request | {"max_mel_tokens": 2, "diffusion_steps": 1}  # This caches the voice.
        call(client, "tts", quick)
        answers(client, "tts_stream", quick)
        for _ in range(arguments.runs):
            for model, runs in results.items():
                cpu = server_cpu_seconds()
                timeline = answers(client, model, request)
                runs.append((timeline[0][0], timeline[-1][0], server_cpu_seconds() - cpu))
                print(
                    f"{model}:",
                    ", ".join(f"{audio:.2f} s at {moment:.1f}" for moment, audio in timeline),
                    flush=True,
                )

    whole, streamed = (
        [statistics.median(column) for column in zip(*runs, strict=True)] for runs in results.values()
    )
    print(f"Seconds, median of {arguments.runs}       tts  tts_stream   ratio")
    for name, one, other in zip(["first audio", "last audio", "CPU time"], whole, streamed, strict=True):
        print(f"{name:22}{one:8.2f}{other:12.2f}{other / one:8.2f}")


if __name__ == "__main__":
    main()
