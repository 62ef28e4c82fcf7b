"""Times this server's presets and its peers on one checkpoint. They take turns, to meet the same noise."""

import argparse
import sys
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import torch

from indextts_export.errors import ExportError
from indextts_export.graphs.target import Target
from indextts_runtime.engines.host_cpu import cpu_name, usable_cores

from .contenders import (
    PEERS,
    Contender,
    Served,
    exported,
    peer,
    peer_python,
    synthetic_checkpoint,
    without_triton,
)
from .limits import Limits
from .report import STAGES, WHOLE, Report
from .standard import WORK, Order, voice

MODELS = ["indextts", "chatterbox", "personaplex"]
PRESETS = ["exact", "int8", "fast"]
USUAL_STEPS = 25
SPEECH_SECONDS = 4.9  # At least, or the talker has stopped early and the work is not the same.


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "--models", nargs="+", choices=MODELS, help="(default: all, or with --quick or --no-triton the first)"
    )
    add("--checkpoint", type=Path, help="of IndexTTS-2.5, with its hf_cache (default: a synthetic one)")
    add("--engine", default="onnxruntime")
    add("--precision", default="float32")
    add("--device", default="auto")
    add("--presets", nargs="+", choices=PRESETS, help="(default: all that the engine has)")
    add("--peers", nargs="*", choices=PEERS, help="(default: the first, and on a GPU both)")
    add("--runs", type=int, default=3)
    add(
        "--loaded", nargs="*", choices=PRESETS, help="those given many clients and a long text (default: all)"
    )
    add("--clients", nargs="+", type=int, help="(default: 4 16, and on a GPU 64)")
    add("--load-runs", type=int, default=1, help="of those long tests")
    add("--quick", action="store_true", help="for tuning: the standard request alone, once, with no peer")
    add("--no-triton", action="store_true", help="run the stages in one process")
    add("--out", type=Path, default=WORK / "results", help="without a suffix (default: %(default)s)")
    return parser.parse_args()


def main() -> None:
    options = parse()
    try:
        target = Target.choose(options.engine, options.precision, options.device)
        presets = options.presets or [name for name in PRESETS if name != "int8" or target.is_onnx_cpu]
        targets = [Target.choose(target.engine, target.precision, target.device, name) for name in presets]
    except ExportError as error:
        sys.exit(f"error: {error}")
    models = options.models or MODELS[: 1 if options.quick or options.no_triton else None]
    if options.no_triton and models != MODELS[:1]:
        sys.exit("error: --no-triton is only for --models indextts")

    limits, on_gpu = Limits.measure(target), target.device == "cuda"
    report = Report(
        {
            "hardware": torch.cuda.get_device_name() if on_gpu else f"{cpu_name()}, {usable_cores()} cores",
            "engine": f"{target.engine} in {target.precision}" + ", without Triton" * options.no_triton,
            "matrix rate, GFLOP/s": round(limits.flops / 1e9),
            "memory bandwidth, GB/s": round(limits.bandwidth / 1e9),
        }
    )
    for model in models:
        if model == "indextts":
            time_indextts(report, options, targets, limits)
        else:
            from .companions import TIMERS  # Here, because a machine without Triton lacks its client too.

            # Where it changes a companion at all, `fast` is `int8`.
            distinct = [each for each in targets if each.preset != "fast"] or targets
            TIMERS[model](report, distinct, 1 if options.quick else options.runs)
    report.write(options.out)


def time_indextts(report: Report, options: argparse.Namespace, targets: list[Target], limits: Limits) -> None:
    target, on_gpu = targets[0], targets[0].device == "cuda"
    peers = options.peers if options.peers is not None else [] if options.quick else list(PEERS)[: 1 + on_gpu]
    checkpoint = options.checkpoint or synthetic_checkpoint("full-2.5")
    roots = {each.preset: exported(checkpoint, each) for each in targets}
    pythons = {name: peer_python(name) for name in peers}
    standard = Order(voice())
    with ExitStack() as running:
        rivals = [running.enter_context(closing(peer(*item, checkpoint, target))) for item in pythons.items()]
        start = without_triton if options.no_triton else Served
        ours = [running.enter_context(closing(start(*item))) for item in roots.items()]
        for contender in rivals + ours:
            report.add("start-up, s", contender.name, contender.start_seconds)
            report.add("peak memory at start-up, GiB", contender.name, contender.start_memory)
            contender.time(replace(standard, codes=2, steps=1))  # Caches the voice.

        for run in range(1 if options.quick else options.runs):
            for contender in rivals + ours:
                time_one_request(report, contender, standard)
            for contender in [] if options.quick else rivals + ours:
                time_the_rest(report, contender, standard, voice(1 + run), ours)
        for contender in rivals + ours:
            report.add("peak memory, GiB", contender.name, contender.memory.take_peak())
        for contender in ours:
            compare(report, contender, rivals)
            assert contender.manifest
            for stage, least in limits.least_seconds(checkpoint, contender.manifest).items():
                share = least / report.median(f"{stage}, s", contender.name)
                report.add(f"{stage}, % of the limit", contender.name, 100 * share)

        loaded = [] if options.quick else roots if options.loaded is None else options.loaded
        for contender in [each for each in ours if each.name in loaded] * options.load_runs:
            time_load(report, contender, standard, options.clients or [4, 16, 64][: 2 + on_gpu])


def time_one_request(report: Report, contender: Contender, standard: Order) -> None:
    outcome = contender.time(standard)
    if outcome.audio_seconds < SPEECH_SECONDS:
        sys.exit(f"error: {contender.name} stopped after {outcome.audio_seconds:.1f} s of speech")
    report.add(WHOLE, contender.name, outcome.seconds)
    report.add("real-time factor", contender.name, outcome.seconds / outcome.audio_seconds)
    for stage in (stage for stage in STAGES if stage in outcome.stages):
        report.add(f"{stage}, s", contender.name, outcome.stages[stage])
    report.add("speech per second, 1 client", contender.name, outcome.audio_seconds / outcome.seconds)


def time_the_rest(
    report: Report, contender: Contender, standard: Order, new_voice: str, ours: list[Contender]
) -> None:
    name, short = contender.name, replace(standard, voice=new_voice, codes=2, steps=1)
    report.add("a new voice adds, s", name, contender.time(short).seconds - contender.time(short).seconds)
    if contender not in ours:
        for steps in {_steps(each) for each in ours} - {USUAL_STEPS}:
            report.add(
                f"whole at {steps} steps, s", name, contender.time(replace(standard, steps=steps)).seconds
            )
        return
    if isinstance(contender, Served) and name == "exact":
        for sequences in (1, 8):
            report.add(
                f"talker's codes per second, {sequences} at once", name, contender.codes_per_second(sequences)
            )
    first = contender.time(replace(standard, first_audio=True)).seconds
    report.add("first audio, s", name, first)
    time.sleep(
        first / 4
    )  # The step that was running when the stream was cancelled must not meet the next one.


def time_load(report: Report, contender: Contender, standard: Order, clients: list[int]) -> None:
    name = contender.name
    long = contender.time(replace(standard, sentences=10))
    report.add("ten times the text, times the time", name, long.seconds / report.median(WHOLE, name))
    memory = contender.memory.take_peak() / report.median("peak memory, GiB", name)
    report.add("ten times the text, times the memory", name, memory)
    for count in clients:
        outcome = contender.time(replace(standard, clients=count))
        report.add(f"speech per second, {count} clients", name, outcome.audio_seconds / outcome.seconds)
    contender.memory.take_peak()


def compare(report: Report, ours: Contender, rivals: list[Contender]) -> None:
    """Speeds are compared run by run."""
    rows = {"": WHOLE}
    if (steps := _steps(ours)) != USUAL_STEPS:
        rows[" at the same steps"] = f"whole at {steps} steps, s"
    for rival in rivals:
        for suffix, row in rows.items():
            times = zip(
                report.figures[WHOLE][ours.name],
                report.figures.get(row, {}).get(rival.name, []),
                strict=False,
            )
            for own, other in times:
                report.add(f"times as fast as {rival.name}{suffix}", ours.name, other / own)
        share = report.median("peak memory, GiB", ours.name) / report.median("peak memory, GiB", rival.name)
        report.add(f"% of the memory of {rival.name}", ours.name, 100 * share)


def _steps(contender: Contender) -> int:
    return contender.manifest.s2mel.steps if contender.manifest else USUAL_STEPS


if __name__ == "__main__":
    main()
