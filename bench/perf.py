"""Runs `perf_analyzer` against a running server: `tts` both ways, `tts_stream`, and the inner models."""

import argparse
import base64
import csv
import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from tritonclient import grpc
from tritonclient.utils import InferenceServerException

from .calls import Arrays, as_arrays, call
from .perf_binary import find_perf_analyzer

SAMPLE_VOICE = Path(__file__).parents[1] / "model_repository/tts/1/default_voice.wav"
TEXT = b"The morning train left the station on time, and nobody on board was surprised."
INNER = ["text_frontend", "voice_encoder", "talker", "s2mel", "bigvgan"]
RUNS = [("tts", "http"), ("tts", "grpc"), ("tts_stream", "grpc"), *((model, "grpc") for model in INNER)]


def requests_for(
    client: grpc.InferenceServerClient, codes: int, steps: int
) -> tuple[dict[str, Arrays], dict[str, float]]:
    """Returns one request for each model, and about how long it takes.

    An inner model gets what the models before it made of the same text.
    """
    known: dict[str, Any] = {"text": TEXT, "max_mel_tokens": codes, "diffusion_steps": steps, "seed": 0}
    requests = {model: as_arrays(client, model, known) for model in ("tts", "tts_stream")}
    known |= {
        "clip": b"data:;base64," + base64.b64encode(SAMPLE_VOICE.read_bytes()),
        "input_name": b"ref_audio",
    }
    seconds = {}
    for model in INNER:
        began = time.perf_counter()
        requests[model] = as_arrays(client, model, known)
        known |= {name: array for name, array in call(client, model, known).items() if array.size}
        seconds[model] = time.perf_counter() - began
    return requests, seconds | dict.fromkeys(("tts", "tts_stream"), sum(seconds.values()))


def write_input(path: Path, request: Arrays) -> None:
    def content(array: np.ndarray) -> list[Any]:
        return [item.decode() if isinstance(item, bytes) else item for item in array.ravel().tolist()]

    tensors = {name: {"content": content(array), "shape": array.shape} for name, array in request.items()}
    path.write_text(json.dumps({"data": [tensors]}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--grpc", default="127.0.0.1:8001")
    parser.add_argument("--http", default="127.0.0.1:8000")
    parser.add_argument("--concurrency", type=int, nargs="+", default=[1, 4])
    parser.add_argument("--seconds", type=float, default=15, help="about how long each row takes")
    parser.add_argument("--codes", type=int, default=125)
    parser.add_argument("--steps", type=int, default=25)
    parser.add_argument("--out", type=Path, default=Path("build/perf"))
    arguments = parser.parse_args()

    program, environment = find_perf_analyzer(arguments.out.resolve() / "bin")
    try:
        with grpc.InferenceServerClient(arguments.grpc) as client:
            requests, seconds = requests_for(client, arguments.codes, arguments.steps)
    except InferenceServerException as error:
        sys.exit(f"error: the server at {arguments.grpc} must be running (make serve): {error.message()}")
    arguments.out.mkdir(parents=True, exist_ok=True)
    print("model          protocol  clients  requests/s  median ms   p95 ms")
    for model, protocol in RUNS:
        data = arguments.out / f"{model}.json"
        write_input(data, requests[model])
        for clients in arguments.concurrency:
            report = arguments.out / f"{model}-{protocol}-{clients}.csv"
            command = [program, "-m", model, "-i", protocol, "-u", getattr(arguments, protocol)]
            command += ["--input-data", str(data), "--concurrency-range", str(clients), "-f", str(report)]
            # The number of requests is fixed, because waiting for a steady rate takes hours on a CPU.
            command += ["--request-count", str(max(int(arguments.seconds / seconds[model]), 2 * clients))]
            if model == "tts_stream":
                command += ["--streaming", "--async"]
            log = report.with_suffix(".log")
            with log.open("w") as file:
                print(*command, file=file, flush=True)
                if subprocess.run(command, env=environment, stdout=file, stderr=file).returncode:
                    sys.exit(f"error: perf_analyzer failed; see {log}")
            row = next(csv.DictReader(report.read_text().splitlines()))
            median, slow = (float(row[f"p{percent} latency"]) / 1000 for percent in (50, 95))
            rate = float(row["Inferences/Second"])
            print(f"{model:15}{protocol:10}{clients:7}{rate:12.2f}{median:11.1f}{slow:9.1f}", flush=True)
    print(f"The input files, commands and full reports are in {arguments.out}")


if __name__ == "__main__":
    main()
