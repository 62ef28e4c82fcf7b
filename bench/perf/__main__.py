"""Runs `perf_analyzer` on each model of a running server, and joins its figures with the server's own."""

import argparse
import csv
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from grpc import StatusCode
from tritonclient import grpc
from tritonclient.utils import InferenceServerException

from indextts_runtime import metrics

from ..metrics import Totals, read_totals
from ..standard import CODES
from .binary import find_perf_analyzer
from .requests import DEPFORMER, FLOW_ENCODER, Sample, samples_for

# Triton times these models to their answer. It stops the clock of the others when they accept a request.
TIMED_BY_TRITON = ("tts_ensemble", "voice_encoder", FLOW_ENCODER, DEPFORMER)
# These models have a time to first audio and stages, which the model on the right records.
ENTRIES = {"tts_ensemble": "tts", "tts_stream": "tts_stream"}
STAGES = ("text", "voice", "talker", "s2mel", "vocoder")
COLUMNS = ("clients", "requests/s", "median", "p95", "Triton's", "1st audio", *STAGES)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--grpc", default="127.0.0.1:8001")
    parser.add_argument("--http", default="127.0.0.1:8000")
    parser.add_argument("--metrics", default="127.0.0.1:8002")
    parser.add_argument("--concurrency", type=int, nargs="+", default=[1, 4])
    parser.add_argument("--seconds", type=float, default=15, help="about how long each row takes")
    parser.add_argument("--codes", type=int, default=CODES)
    parser.add_argument("--steps", type=int, default=25)
    parser.add_argument("--hidden-size", type=int, default=4096, help="that of the depformer's input")
    parser.add_argument("--out", type=Path, default=Path("build/perf"))
    return parser.parse_args()


def server_milliseconds(model: str, added: Totals) -> list[float | None]:
    """Returns Triton's mean time for a request, the mean time to first audio, and that of each stage."""
    successes = added["nv_inference_request_success", model, ""] if model in TIMED_BY_TRITON else 0
    triton = added["nv_inference_request_duration_us", model, ""] / 1000 / successes if successes else None
    entry = ENTRIES.get(model, "")
    requests = added[f"{metrics.FIRST_AUDIO.name}_count", entry, ""]
    sums = [added[f"{metrics.FIRST_AUDIO.name}_sum", entry, ""]]
    sums += [added[f"{metrics.STAGE.name}_sum", entry, stage] for stage in STAGES]
    return [triton, *(1000 * seconds / requests if requests else None for seconds in sums)]


def analyze(
    options: argparse.Namespace, model: str, protocol: str, clients: int, sample: Sample
) -> list[str]:
    """Runs `perf_analyzer` once, and returns the cells of its row."""
    program, environment = find_perf_analyzer(options.out.resolve() / "bin")
    data, report = options.out / f"{model}.json", options.out / f"{model}-{protocol}-{clients}.csv"
    sample.write(data)
    command = [program, "-m", model, "-i", protocol, "-u", getattr(options, protocol)]
    command += ["--input-data", str(data), "--concurrency-range", str(clients), "-f", str(report)]
    # The number of requests is fixed, because waiting for a steady rate takes hours on a CPU.
    command += ["--request-count", str(max(int(options.seconds / sample.seconds), 2 * clients))]
    if model == "tts_stream":
        command += ["--streaming", "--async"]
    before, log = read_totals(options.metrics), report.with_suffix(".log")
    with log.open("w") as file:
        print(*command, file=file, flush=True)
        if subprocess.run(command, env=environment, stdout=file, stderr=file).returncode:
            sys.exit(f"error: perf_analyzer failed; see {log}")
    row = next(csv.DictReader(report.read_text().splitlines()))
    times = [float(row[f"p{percent} latency"]) / 1000 for percent in (50, 95)]
    added = {key: total - before[key] for key, total in read_totals(options.metrics).items()}
    server = server_milliseconds(model, defaultdict(float, added))
    cells = ["-" if time is None else f"{time:.1f}" for time in [*times, *server]]
    return [str(clients), f"{float(row['Inferences/Second']):.2f}", *cells]


def print_row(model: str, protocol: str, cells: list[str]) -> None:
    padded = (cell.rjust(max(len(title), 7)) for cell, title in zip(cells, COLUMNS, strict=True))
    print(f"{model:24}{protocol:8}", *padded, flush=True)


def main() -> None:
    options = parse()
    find_perf_analyzer(options.out.resolve() / "bin")  # A missing library is reported before any request.
    try:
        with grpc.InferenceServerClient(options.grpc) as client:
            samples = samples_for(client, options.codes, options.steps, options.hidden_size)
    except InferenceServerException as error:
        if error.status() == str(StatusCode.UNAVAILABLE):
            sys.exit(f"error: the server at {options.grpc} must be running (make serve): {error.message()}")
        sys.exit(f"error: the server at {options.grpc} refused a sample request: {error.message()}")
    if not read_totals(options.metrics):
        print(f"No metrics are served at {options.metrics} (METRICS_URL), so the server's columns are empty")
    options.out.mkdir(parents=True, exist_ok=True)
    print("Times are in milliseconds. Those from Triton's on are the server's means.")
    print_row("model", "protocol", list(COLUMNS))
    for model, sample in samples.items():
        for protocol in ("http", "grpc") if model == "tts_ensemble" else ("grpc",):
            for clients in options.concurrency:
                print_row(model, protocol, analyze(options, model, protocol, clients, sample))
    print(f"The input files, commands and full reports are in {options.out}")


if __name__ == "__main__":
    main()
