"""Times this server's presets and its peers on one checkpoint. They take turns, to meet the same noise."""

import argparse
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import torch

from indextts_export.errors import ExportError
from indextts_export.graphs.target import Target
from indextts_export.target_choice import candidate_targets, choose_target
from indextts_runtime.engines.host_cpu import cpu_name, usable_cores

from ..exports import exported, synthetic_checkpoint
from ..standard import WORK, Workload, voice
from .contenders import PEERS, TritonServer
from .report import Report
from .speech import time_indextts

MODELS = ["indextts", "live", "chatterbox", "personaplex"]
PRESETS = ["exact", "int8", "fast", "fastest"]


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
        has_int8 = target.is_onnx_cpu or replace(target, preset="int8").has_int8_weights
        presets = options.presets or [name for name in PRESETS if name != "int8" or has_int8]
        targets = [choose_target(target.engine, target.precision, target.device, name) for name in presets]
    except ExportError as error:
        sys.exit(f"error: {error}")
    on_gpu = target.device == "cuda"
    fill_defaults(options, on_gpu)
    if options.no_triton and options.models != ["indextts"]:
        sys.exit("error: --no-triton is only for --models indextts")

    engine = f"{target.engine} in {target.precision}"
    if options.no_triton:
        engine += ", without Triton"
    hardware = torch.cuda.get_device_name() if on_gpu else f"{cpu_name()}, {usable_cores()} cores"
    report = Report({"hardware": hardware, "engine": engine})
    for model in options.models:
        time_model(report, options, targets, model)
    report.write(options.out)


def time_model(report: Report, options: argparse.Namespace, targets: list[Target], model: str) -> None:
    """Times one of `MODELS`. What needs Triton's client is imported here, as a bare machine lacks it."""
    if model in ("chatterbox", "personaplex"):
        from .companions import TIMERS

        # Where it changes a companion at all, a faster preset is `int8`.
        distinct = [each for each in targets if each.preset in ("exact", "int8")] or targets[:1]
        TIMERS[model](report, distinct, options.runs)
        return
    checkpoint, standard = options.checkpoint or synthetic_checkpoint("full-2.5"), Workload(voice())
    if model == "indextts":
        time_indextts(report, options, checkpoint, targets)
    else:
        from .live import ADMIT_ALL, time_live_streams

        for target in targets:
            with closing(TritonServer(target.preset, exported(checkpoint, target), ADMIT_ALL)) as server:
                time_live_streams(report, server, standard)


if __name__ == "__main__":
    main()
