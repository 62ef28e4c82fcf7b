"""Times IndexTTS on each contender, whole, streamed and under load, and compares ours with the peers."""

import argparse
import sys
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from indextts_export.graphs.target import Target

from ..exports import exported_side_by_side
from ..standard import FIRST_AUDIO, LEAST_SPEECH_SECONDS, LONG_VOICE_SECONDS, Workload, voice
from .contenders import Contender, TritonServer, peer_python, start_peer, without_triton
from .flow_work import flow_work
from .report import STAGES, WHOLE, Report
from .roofline import Roofline

MEMORY = "peak memory, GiB"
MEMORY_OF_ALL = "peak memory with the later workloads, GiB"


def time_indextts(
    report: Report, options: argparse.Namespace, checkpoint: Path, targets: list[Target]
) -> None:
    roofline = Roofline.measure(targets[0])
    report.setup["matrix rate, GFLOP/s"] = round(roofline.flops / 1e9)
    report.setup["memory bandwidth, GB/s"] = round(roofline.bandwidth / 1e9)
    pythons = {name: python for name in options.peers if (python := peer_python(name))}
    if absent := ", ".join(name for name in options.peers if name not in pythons):
        print(f"warning: these peers cannot be installed, and are left out: {absent}", file=sys.stderr)
        report.setup["left out"] = absent
    roots = exported_side_by_side(checkpoint, targets)
    standard = Workload(voice())
    with ExitStack() as running:
        peers = [
            running.enter_context(closing(start_peer(name, python, checkpoint, targets[0])))
            for name, python in pythons.items()
        ]
        start = without_triton if options.no_triton else TritonServer
        ours = [running.enter_context(closing(start(preset, root))) for preset, root in roots.items()]
        for contender in peers + ours:
            report.add("start-up, s", contender.name, contender.start_seconds)
            report.add("peak memory at start-up, GiB", contender.name, contender.start_memory)

        for run in range(options.runs):
            for contender in peers + ours:
                cache_voice(contender, standard)
                time_one_request(report, contender, standard)
                if run == 0:  # Until here, every contender has done the same work.
                    report.add(MEMORY, contender.name, contender.memory.take_peak())
                if contender.name in options.streamed and not options.quick:
                    time_stream(report, contender, standard)
                    time_long_voice(report, contender, standard)
            if options.quick:
                continue
            for contender in peers:
                time_new_voice(report, contender, standard, voice(1 + run))
                time_at_our_steps(report, contender, standard, ours)
            for contender in ours:
                time_new_voice(report, contender, standard, voice(1 + run))
                time_talker(report, contender)
        for contender in peers + ours:
            report.add(MEMORY_OF_ALL, contender.name, contender.memory.take_peak())
        for contender in ours:
            add_ratios(report, contender, peers)
            assert contender.manifest
            for workload, flops in flow_work(checkpoint, contender.manifest.s2mel).items():
                report.add(f"flow, {workload}, TFLOP", contender.name, flops / 1e12)
            for stage, least in roofline.least_seconds(checkpoint, contender.manifest).items():
                share = least / report.median(f"{stage}, s", contender.name)
                report.add(f"{stage}, % of the limit", contender.name, 100 * share)

        loaded = [contender for contender in ours if contender.name in options.loaded]
        for _ in range(options.load_runs):
            for contender in loaded:
                time_load(report, contender, standard, options.clients)


def cache_voice(contender: Contender, workload: Workload) -> None:
    contender.time(_brief(contender, workload))


def _brief(contender: Contender, workload: Workload) -> Workload:
    """Returns the smallest workload that fills all of the contender's caches for this voice."""
    caches_prompts = contender.manifest and contender.manifest.s2mel.prompt_every
    return replace(workload, codes=2, steps=0 if caches_prompts else 1)


def time_one_request(report: Report, contender: Contender, standard: Workload) -> None:
    outcome = contender.time(standard)
    if outcome.audio_seconds < LEAST_SPEECH_SECONDS:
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


def time_at_our_steps(report: Report, peer: Contender, standard: Workload, ours: list[Contender]) -> None:
    """Times a peer at the fewer flow steps that `fast` takes, for a comparison of equal work."""
    for steps in {_steps(each) for each in ours if each.name == "fast"}:
        seconds = peer.time(replace(standard, steps=steps)).seconds
        report.add(f"whole at {steps} steps, s", peer.name, seconds)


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
    if isinstance(contender, TritonServer) and contender.name == "exact":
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


def add_ratios(report: Report, ours: Contender, peers: list[Contender]) -> None:
    """Adds our speed and memory relative to each peer's. Speeds are compared run by run."""
    rows = {"": WHOLE}
    if ours.name == "fast":
        rows[" at the same steps"] = f"whole at {_steps(ours)} steps, s"
    for peer in peers:
        for suffix, row in rows.items():
            times = zip(
                report.figures[WHOLE][ours.name],
                report.figures.get(row, {}).get(peer.name, []),
                strict=False,
            )
            for own, other in times:
                report.add(f"times as fast as {peer.name}{suffix}", ours.name, other / own)
        if "vocoder, s" in report.figures and peer.name in report.figures["vocoder, s"]:
            vocoders = report.figures["vocoder, s"]
            for own, other in zip(vocoders[ours.name], vocoders[peer.name], strict=True):
                report.add(f"vocoder, share of {peer.name}'s time", ours.name, own / other)
        share = report.median(MEMORY, ours.name) / report.median(MEMORY, peer.name)
        report.add(f"% of the memory of {peer.name}", ours.name, 100 * share)


def _steps(contender: Contender) -> int:
    assert contender.manifest
    return contender.manifest.s2mel.steps
