"""Times this server's presets and its peers on one checkpoint. They take turns, to meet the same noise."""

import argparse
import sys
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import torch

from indextts_export.errors import ExportError
from indextts_export.graphs.target import Target
from indextts_export.target_choice import candidate_targets, choose_target
from indextts_runtime.engines.host_cpu import cpu_name, usable_cores

from ..exports import exported, exported_side_by_side, synthetic_checkpoint
from ..standard import FIRST_AUDIO, LONG_VOICE_SECONDS, WORK, Workload, voice
from .contenders import (
    PEERS,
    Contender,
    Served,
    peer,
    peer_python,
    without_triton,
)
from .flow_work import flow_work
from .limits import Limits
from .report import STAGES, WHOLE, Report

MODELS = ["indextts", "live", "aligner", "chatterbox", "personaplex"]
PRESETS = ["exact", "int8", "fast", "fastest"]
OFFICIAL_STEPS = 25
MEMORY = "peak memory, GiB"
MEMORY_OF_ALL = "peak memory with the later workloads, GiB"
SPEECH_SECONDS = 4.9  # With less, the talker has stopped early and the work is not the same.


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "--models", nargs="+", choices=MODELS, help="(default: all, or with --quick or --no-triton the first)"
    )
    add("--checkpoint", type=Path, help="IndexTTS-2.5, with its hf_cache (default: a synthetic one)")
    add("--engine", default="auto", help="(default: torch on a GPU, onnxruntime on a CPU)")
    add("--precision", default="auto", help="(default: float16 on a GPU, float32 on a CPU)")
    add("--device", default="auto")
    add("--presets", nargs="+", choices=PRESETS, help="(default: all that the engine has)")
    add("--peers", nargs="*", choices=PEERS, help="(default: the first, and on a GPU both)")
    add("--runs", type=int, default=3, help="how often the standard request is timed")
    add(
        "--streamed",
        nargs="*",
        choices=PRESETS,
        help="presets to time streamed and in a long voice (default: all)",
    )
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
    if options.streamed is None:
        options.streamed = PRESETS
    if options.quick:
        options.runs = 1
        options.loaded = []
        options.peers = options.peers or []
    if options.peers is None:
        options.peers = list(PEERS) if on_gpu else list(PEERS)[:1]


def main() -> None:
    options = parse()
    try:
        target = candidate_targets(options.engine, options.precision, options.device)[0]
        presets = options.presets or [name for name in PRESETS if name != "int8" or target.is_onnx_cpu]
        targets = [choose_target(target.engine, target.precision, target.device, name) for name in presets]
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
        elif model in ("live", "aligner"):
            time_served(report, options, targets, model)
        else:
            # It is imported here, because a machine without Triton lacks Triton's client too.
            from .companions import TIMERS

            # Where it changes a companion at all, a faster preset is `int8`.
            distinct = [each for each in targets if each.preset in ("exact", "int8")] or targets[:1]
            TIMERS[model](report, distinct, options.runs)
    report.write(options.out)


def time_indextts(report: Report, options: argparse.Namespace, targets: list[Target], limits: Limits) -> None:
    checkpoint = options.checkpoint or synthetic_checkpoint("full-2.5")
    pythons = {name: python for name in options.peers if (python := peer_python(name))}
    if absent := ", ".join(name for name in options.peers if name not in pythons):
        print(f"warning: these peers cannot be installed, and are left out: {absent}", file=sys.stderr)
        report.setup["left out"] = absent
    roots = exported_side_by_side(checkpoint, targets)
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

        for run in range(options.runs):
            for contender in rivals + ours:
                cache_voice(contender, standard)
                time_one_request(report, contender, standard)
                if run == 0:  # Until here, every contender has done the same work.
                    report.add(MEMORY, contender.name, contender.memory.take_peak())
                if contender.name in options.streamed and not options.quick:
                    time_stream(report, contender, standard)
                    time_long_voice(report, contender, standard)
            if options.quick:
                continue
            for contender in rivals:
                time_new_voice(report, contender, standard, voice(1 + run))
                time_at_our_steps(report, contender, standard, ours)
            for contender in ours:
                time_new_voice(report, contender, standard, voice(1 + run))
                time_talker(report, contender)
        for contender in rivals + ours:
            report.add(MEMORY_OF_ALL, contender.name, contender.memory.take_peak())
        for contender in ours:
            compare(report, contender, rivals)
            assert contender.manifest
            for workload, flops in flow_work(checkpoint, contender.manifest.s2mel).items():
                report.add(f"flow, {workload}, TFLOP", contender.name, flops / 1e12)
            for stage, least in limits.least_seconds(checkpoint, contender.manifest).items():
                share = least / report.median(f"{stage}, s", contender.name)
                report.add(f"{stage}, % of the limit", contender.name, 100 * share)

        loaded = [contender for contender in ours if contender.name in options.loaded]
        for _ in range(options.load_runs):
            for contender in loaded:
                time_load(report, contender, standard, options.clients)


def time_served(report: Report, options: argparse.Namespace, targets: list[Target], subject: str) -> None:
    # They are imported here, because a machine without Triton lacks Triton's client too.
    from .live import time_live_streams
    from .word_times import time_word_times

    checkpoint, standard = options.checkpoint or synthetic_checkpoint("full-2.5"), Workload(voice())
    if subject == "aligner":
        time_word_times(report, exported(checkpoint, targets[0]), targets[0], standard, options.runs)
        return
    for target in targets:
        with closing(Served(target.preset, exported(checkpoint, target))) as server:
            time_live_streams(report, server, standard)


def cache_voice(contender: Contender, workload: Workload) -> None:
    contender.time(_brief(contender, workload))


def _brief(contender: Contender, workload: Workload) -> Workload:
    """Returns the least work that has all computed that a contender keeps of the workload's voice."""
    caches_prompts = contender.manifest and contender.manifest.s2mel.prompt_every
    return replace(workload, codes=2, steps=0 if caches_prompts else 1)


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
    short = _brief(contender, replace(standard, voice=new_voice))
    uncached = contender.time(short).seconds
    cached = contender.time(short).seconds
    report.add("a new voice adds, s", contender.name, uncached - cached)


def time_at_our_steps(report: Report, rival: Contender, standard: Workload, ours: list[Contender]) -> None:
    """Times a peer at the fewer flow steps that `fast` takes, for a comparison of equal work."""
    for steps in {_steps(each) for each in ours if each.name == "fast"}:
        seconds = rival.time(replace(standard, steps=steps)).seconds
        report.add(f"whole at {steps} steps, s", rival.name, seconds)


def time_stream(report: Report, contender: Contender, standard: Workload) -> None:
    """Times the standard request as a stream, which must directly follow the same as a whole."""
    cache_voice(contender, replace(standard, streamed=True))
    outcome, whole = (
        contender.time(replace(standard, streamed=True)),
        report.figures[WHOLE][contender.name][-1],
    )
    for moment, seconds in {
        "first audio": outcome.stages[FIRST_AUDIO],
        "last audio": outcome.seconds,
    }.items():
        report.add(f"{moment}, s", contender.name, seconds)
        report.add(f"{moment}, share of the whole", contender.name, seconds / whole)


def time_long_voice(report: Report, contender: Contender, standard: Workload) -> None:
    workload = replace(standard, voice=voice(seconds=LONG_VOICE_SECONDS))
    cache_voice(contender, workload)
    seconds, whole = contender.time(workload).seconds, report.figures[WHOLE][contender.name][-1]
    report.add(f"{LONG_VOICE_SECONDS} s voice, s", contender.name, seconds)
    report.add(f"{LONG_VOICE_SECONDS} s voice, times the time", contender.name, seconds / whole)


def time_talker(report: Report, contender: Contender) -> None:
    if isinstance(contender, Served) and contender.name == "exact":
        for sequences in (1, 8):
            rate = contender.codes_per_second(sequences)
            report.add(f"talker's codes per second, {sequences} at once", contender.name, rate)


def time_load(report: Report, contender: Contender, standard: Workload, clients: list[int]) -> None:
    name = contender.name
    long = contender.time(replace(standard, sentences=10))
    report.add("ten times the text, times the time", name, long.seconds / report.median(WHOLE, name))
    memory = contender.memory.take_peak() / report.median(MEMORY_OF_ALL, name)
    report.add("ten times the text, times the memory", name, memory)
    for count in clients:
        outcome = contender.time(replace(standard, clients=count))
        report.add(f"speech per second, {count} clients", name, outcome.audio_seconds / outcome.seconds)
    contender.memory.take_peak()


def compare(report: Report, ours: Contender, rivals: list[Contender]) -> None:
    """Adds our speed and memory relative to each rival's. Speeds are compared run by run."""
    rows = {"": WHOLE}
    if ours.name == "fast":
        rows[" at the same steps"] = f"whole at {_steps(ours)} steps, s"
    for rival in rivals:
        for suffix, row in rows.items():
            times = zip(
                report.figures[WHOLE][ours.name],
                report.figures.get(row, {}).get(rival.name, []),
                strict=False,
            )
            for own, other in times:
                report.add(f"times as fast as {rival.name}{suffix}", ours.name, other / own)
        if "vocoder, s" in report.figures and rival.name in report.figures["vocoder, s"]:
            vocoders = report.figures["vocoder, s"]
            for own, other in zip(vocoders[ours.name], vocoders[rival.name], strict=True):
                report.add(f"vocoder, share of {rival.name}'s time", ours.name, own / other)
        share = report.median(MEMORY, ours.name) / report.median(MEMORY, rival.name)
        report.add(f"% of the memory of {rival.name}", ours.name, 100 * share)


def _steps(contender: Contender) -> int:
    return contender.manifest.s2mel.steps if contender.manifest else OFFICIAL_STEPS


if __name__ == "__main__":
    main()
