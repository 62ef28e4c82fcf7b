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
from .standard import WORK, Workload, voice

MODELS = ["indextts", "chatterbox", "personaplex"]
PRESETS = ["exact", "int8", "fast"]
OFFICIAL_STEPS = 25
SPEECH_SECONDS = 4.9  # With less, the talker has stopped early and the work is not the same.


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "--models", nargs="+", choices=MODELS, help="(default: all, or with --quick or --no-triton the first)"
    )
    add("--checkpoint", type=Path, help="IndexTTS-2.5, with its hf_cache (default: a synthetic one)")
    add("--engine", default="onnxruntime")
    add("--precision", default="float32")
    add("--device", default="auto")
    add("--presets", nargs="+", choices=PRESETS, help="(default: all that the engine has)")
    add("--peers", nargs="*", choices=PEERS, help="(default: the first, and on a GPU both)")
    add("--runs", type=int, default=3, help="how often the standard request is timed")
    add("--loaded", nargs="*", choices=PRESETS, help="presets to time under load (default: all)")
    add("--clients", nargs="+", type=int, help="(default: 4 16, and on a GPU 64)")
    add("--load-runs", type=int, default=1, help="how often many clients and a long text are timed")
    add("--quick", action="store_true", help="for tuning: the standard request alone, once, with no peer")
    add("--no-triton", action="store_true", help="run the stages in one process")
    add(
        "--out",
        type=Path,
        default=WORK / "results",
        help="the results' path, without a suffix (default: %(default)s)",
    )
    return parser.parse_args()


def fill_defaults(options: argparse.Namespace, on_gpu: bool) -> None:
    """Sets the options whose defaults depend on other options, or on the device."""
    if not options.models:
        options.models = ["indextts"] if options.quick or options.no_triton else MODELS
    if not options.clients:
        options.clients = [4, 16, 64] if on_gpu else [4, 16]
    if options.loaded is None:
        options.loaded = PRESETS
    if options.quick:
        options.runs = 1
        options.loaded = []
        options.peers = options.peers or []
    if options.peers is None:
        options.peers = list(PEERS) if on_gpu else list(PEERS)[:1]


def main() -> None:
    options = parse()
    try:
        target = Target.choose(options.engine, options.precision, options.device)
        presets = options.presets or [name for name in PRESETS if name != "int8" or target.is_onnx_cpu]
        targets = [Target.choose(target.engine, target.precision, target.device, name) for name in presets]
    except ExportError as error:
        sys.exit(f"error: {error}")
    on_gpu = target.device == "cuda"
    fill_defaults(options, on_gpu)
    if options.no_triton and options.models != ["indextts"]:
        sys.exit("error: --no-triton is only for --models indextts")

    limits = Limits.measure(target)
    engine = f"{target.engine} in {target.precision}"
    if options.no_triton:
        engine += ", without Triton"
    report = Report(
        {
            "hardware": torch.cuda.get_device_name() if on_gpu else f"{cpu_name()}, {usable_cores()} cores",
            "engine": engine,
            "matrix rate, GFLOP/s": round(limits.flops / 1e9),
            "memory bandwidth, GB/s": round(limits.bandwidth / 1e9),
        }
    )
    for model in options.models:
        if model == "indextts":
            time_indextts(report, options, targets, limits)
        else:
            # It is imported here, because a machine without Triton lacks Triton's client too.
            from .companions import TIMERS

            # Where it changes a companion at all, `fast` is `int8`.
            distinct = [each for each in targets if each.preset != "fast"] or targets
            TIMERS[model](report, distinct, options.runs)
    report.write(options.out)


def time_indextts(report: Report, options: argparse.Namespace, targets: list[Target], limits: Limits) -> None:
    checkpoint = options.checkpoint or synthetic_checkpoint("full-2.5")
    roots = {each.preset: exported(checkpoint, each) for each in targets}
    pythons = {name: peer_python(name) for name in options.peers}
    standard = Workload(voice())
    with ExitStack() as running:
        rivals = [
            running.enter_context(closing(peer(name, python, checkpoint, targets[0])))
            for name, python in pythons.items()
        ]
        start = without_triton if options.no_triton else Served
        ours = [running.enter_context(closing(start(preset, root))) for preset, root in roots.items()]
        for contender in rivals + ours:
            report.add("start-up, s", contender.name, contender.start_seconds)
            report.add("peak memory at start-up, GiB", contender.name, contender.start_memory)
            contender.time(replace(standard, codes=2, steps=1))  # This caches the voice.

        for run in range(options.runs):
            for contender in rivals + ours:
                time_one_request(report, contender, standard)
            if options.quick:
                continue
            for contender in rivals:
                time_new_voice(report, contender, standard, voice(1 + run))
                time_at_our_steps(report, contender, standard, ours)
            for contender in ours:
                time_new_voice(report, contender, standard, voice(1 + run))
                time_talker_and_first_audio(report, contender, standard)
        for contender in rivals + ours:
            report.add("peak memory, GiB", contender.name, contender.memory.take_peak())
        for contender in ours:
            compare(report, contender, rivals)
            assert contender.manifest
            for stage, least in limits.least_seconds(checkpoint, contender.manifest).items():
                share = least / report.median(f"{stage}, s", contender.name)
                report.add(f"{stage}, % of the limit", contender.name, 100 * share)

        loaded = [contender for contender in ours if contender.name in options.loaded]
        for _ in range(options.load_runs):
            for contender in loaded:
                time_load(report, contender, standard, options.clients)


def time_one_request(report: Report, contender: Contender, standard: Workload) -> None:
    outcome = contender.time(standard)
    if outcome.audio_seconds < SPEECH_SECONDS:
        sys.exit(f"error: {contender.name} stopped after {outcome.audio_seconds:.1f} s of speech")
    report.add(WHOLE, contender.name, outcome.seconds)
    report.add("real-time factor", contender.name, outcome.seconds / outcome.audio_seconds)
    for stage in STAGES:
        if stage in outcome.stages:
            report.add(f"{stage}, s", contender.name, outcome.stages[stage])
    report.add("speech per second, 1 client", contender.name, outcome.audio_seconds / outcome.seconds)


def time_new_voice(report: Report, contender: Contender, standard: Workload, new_voice: str) -> None:
    short = replace(standard, voice=new_voice, codes=2, steps=1)
    uncached = contender.time(short).seconds
    cached = contender.time(short).seconds
    report.add("a new voice adds, s", contender.name, uncached - cached)


def time_at_our_steps(report: Report, rival: Contender, standard: Workload, ours: list[Contender]) -> None:
    """Times a peer at the fewer flow steps that our presets take, for a comparison of equal work."""
    for steps in {_steps(each) for each in ours} - {OFFICIAL_STEPS}:
        seconds = rival.time(replace(standard, steps=steps)).seconds
        report.add(f"whole at {steps} steps, s", rival.name, seconds)


def time_talker_and_first_audio(report: Report, contender: Contender, standard: Workload) -> None:
    name = contender.name
    if isinstance(contender, Served) and name == "exact":
        for sequences in (1, 8):
            report.add(
                f"talker's codes per second, {sequences} at once", name, contender.codes_per_second(sequences)
            )
    first = contender.time(replace(standard, first_audio=True)).seconds
    report.add("first audio, s", name, first)
    # The step that was running when the stream was cancelled must not slow the next request.
    time.sleep(first / 4)


def time_load(report: Report, contender: Contender, standard: Workload, clients: list[int]) -> None:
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
    """Adds our speed and memory relative to each rival's. Speeds are compared run by run."""
    rows = {"": WHOLE}
    if (steps := _steps(ours)) != OFFICIAL_STEPS:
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
    return contender.manifest.s2mel.steps if contender.manifest else OFFICIAL_STEPS


if __name__ == "__main__":
    main()
