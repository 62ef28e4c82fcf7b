"""Times each stage of the standard request, through the real server."""

import argparse
import statistics
from pathlib import Path

from indextts_client.connection import synthesize
from indextts_client.local_server import local_server
from indextts_client.speak import write_wav

TEXT = "The morning train left the station on time, and nobody on board was surprised."
CODES = 125


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repository", type=Path, required=True)
    parser.add_argument("--voice", type=Path, help="(default: the server's, which is already cached)")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--output", type=Path, default=Path("build/bench.wav"))
    arguments = parser.parse_args()

    request = {"text": TEXT, "max_mel_tokens": CODES, "seed": 0}
    if arguments.voice:
        request["ref_audio"] = arguments.voice.read_bytes()
    with local_server(arguments.repository) as url:
        first, *runs = (synthesize(url, request) for _ in range(1 + arguments.runs))
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    write_wav(arguments.output, first)

    timings = [run.details["timings"] for run in runs]
    rows = {stage: [timing[stage] for timing in timings] for stage in timings[0]}
    rows["whole"] = [sum(timing.values()) for timing in timings]
    seconds = len(first.samples) / first.sample_rate
    print(
        f"{seconds:.2f} s of audio, in {arguments.output}. Seconds, as the median and range of {len(runs)}:"
    )
    for stage, times in rows.items():
        print(f"{stage:10}{statistics.median(times):8.3f}  ({min(times):.3f} to {max(times):.3f})")
    print(f"{'new voice':10}{first.details['timings']['voice']:8.3f}")


if __name__ == "__main__":
    main()
