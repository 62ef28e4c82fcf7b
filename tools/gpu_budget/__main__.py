"""Counts each stage's work at full size in float16, prints it beside its budget, and fails if it is over."""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from indextts_runtime.repository.memory_plan import SMALL, WORKSPACE_MB
from indextts_runtime.settings import MEBIBYTE
from testkit.doubles import full_size

from . import our_kernels, stages
from .cards import H100, Kernels
from .costs import CACHE_BYTES_PER_POSITION, LAYERS, STANDARD_COSTS
from .work import CHECKPOINT, POSITIONS, PRECISION, SHAPES, Work

ENGINES = ["torch", "tensorrt"]
HOST_SECONDS_PER_CODE = 0.05e-3
MOST_DRIFT = 0.03  # By this share, a figure in `costs.py` may differ from the count.
SPEECH_SECONDS = 5


@dataclass(frozen=True)
class Budget:
    """Holds the most that one step of a stage may take."""

    title: str
    network: str
    launches: Callable[[str], stages.Launches]
    steps: int  # The standard request takes so many.
    kernels: int
    gigabytes: float
    synchronisations: float
    peak_mb: int


def budgets(engine: str, networks: dict[str, Any]) -> list[Budget]:
    gpt = networks["gpt"]
    cache = CACHE_BYTES_PER_POSITION * POSITIONS * len(gpt.graph.network.layers) / LAYERS
    decoder_gigabytes = 1.1 * (sum(gpt.weights) + cache) / 1e9
    # TensorRT fuses by itself, and takes three kernels in each layer to give the new keys and values.
    decoder_kernels = 150 if engine == "torch" else 260
    decoder_mb = WORKSPACE_MB["gpt_decoder"]
    step = Budget(
        "Decode step", "gpt", stages.decoder, 125, decoder_kernels, decoder_gigabytes, 1 / 4, decoder_mb
    )
    int8_step = replace(
        step, title="Decode step with 8-bit weights", network="int8_gpt", steps=0, gigabytes=0.58
    )
    return [
        step,
        *([int8_step] if engine == "torch" else []),
        Budget("Flow step", "flow_step", stages.flow, 25, 250, 2, 0, SMALL.s2mel_mb),
        Budget("Vocoder", "bigvgan", stages.vocoder, 1, 340, 6, 1, SMALL.bigvgan_mb),
    ]


def count_graph(engine: str, network: Any) -> Work:
    # Each is imported only when it is used, because TensorRT-RTX exists only for x86-64.
    if engine == "torch":
        from .inductor import count
    else:
        from .tensorrt import count
    return count(network)


class Report:
    """Prints figures beside their budgets, and remembers those that are over."""

    def __init__(self) -> None:
        self.over: list[str] = []

    def add(self, subject: str, measure: str, figure: float, budget: float) -> None:
        if figure > budget:
            self.over.append(f"{subject}, {measure}")
        verdict = "OVER" if figure > budget else "ok"
        print(f"  {measure:28}{figure:9.4g} of {budget:<7.4g}{verdict}", flush=True)


def check_stage(report: Report, engine: str, budget: Budget, networks: dict[str, Any]) -> float | None:
    """Reports one stage, and returns its estimated time for a step, if its kernels are known well enough."""
    subject = f"{budget.title} on {engine}"
    print(subject, flush=True)
    launches = budget.launches(engine)
    graph = networks[budget.network].graph.name
    networks = networks | {graph: networks[budget.network]}
    works = {name: count_graph(engine, networks[name]) for name in launches.calls if name in SHAPES}
    # Each other call is one kernel: a copy or an update by torch, or the sampling kernel.
    kernels_per_call = {name: work.kernels.total() for name, work in works.items()}
    kernels = sum(count * kernels_per_call.get(name, 1) for name, count in launches.calls.items())
    moved = launches.copied_bytes + sum(launches.calls[name] * works[name].bytes_moved for name in works)
    work = works[graph]
    report.add(subject, "kernels", kernels, budget.kernels)
    if work.bytes_moved:
        report.add(subject, "GB moved", moved / 1e9, budget.gigabytes)
    report.add(subject, "synchronisations", launches.synchronisations, budget.synchronisations)
    report.add(subject, "MiB of working memory", work.peak_bytes / MEBIBYTE, budget.peak_mb)
    kinds = ", ".join(f"{count} {kind}" for kind, count in work.kernels.most_common())
    print(f"  The graph's own kernels are {kinds}.")
    print(f"  Without our kernels, its process captures {launches.captures} CUDA graphs at start.")
    if not work.launches:
        return None
    others = sum(count for name, count in launches.calls.items() if name not in (*works, "sampler"))
    counted = [kernel for each in works.values() for kernel in each.launches]
    counted += [
        Kernels(others, launches.copied_bytes),
        *[our_kernels.SAMPLER] * ("sampler" in launches.calls),
    ]
    seconds, known = H100.seconds(counted), STANDARD_COSTS[budget.network]
    ratios = (
        kernels / sum(x.launches for x in known),
        moved / sum(x.bytes for x in known),
        seconds / H100.seconds(known),
    )
    report.add(subject, "drift of costs.py", max(abs(ratio - 1) for ratio in ratios), MOST_DRIFT)
    print(f"  Estimate for an H100, not a measurement: {1000 * seconds:.2f} ms")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", nargs="+", choices=ENGINES, default=ENGINES)
    report = Report()
    print("Host work for each code")
    host_ms = 1000 * stages.host_seconds_per_code()
    report.add("Host work", "ms, measured on this CPU", host_ms, 1000 * HOST_SECONDS_PER_CODE)
    for engine in parser.parse_args().engine:
        networks = full_size.networks(CHECKPOINT, PRECISION, engine)
        if engine == "torch":
            networks = networks | {"int8_gpt": full_size.int8_talker(CHECKPOINT, PRECISION)}
        steps = [(x.steps, check_stage(report, engine, x, networks)) for x in budgets(engine, networks)]
        if all(seconds for _, seconds in steps):
            factor = sum(count * (seconds or 0) for count, seconds in steps) / SPEECH_SECONDS
            print(f"Estimate for an H100 on {engine}, not a measurement: a real-time factor of {factor:.3f}")
    if report.over:
        sys.exit(f"error: over budget: {'; '.join(report.over)}")


if __name__ == "__main__":
    main()
