"""Checks and times each installed engine on this machine's GPU. It needs no Triton and no network."""

import argparse
import importlib.util
import io
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from companions import COMPANIONS, Direct, assert_matches, forced, row_of
from indextts_export import layout
from indextts_export.checkpoint import Checkpoint
from indextts_export.repository import write_repository
from indextts_export.synthetic import write_checkpoint
from indextts_export.target import Target
from indextts_runtime.audio.features import ENCODER_RATE, SAMPLE_RATE, encoder_inputs, mel_spectrogram
from indextts_runtime.audio.resample import resample
from indextts_runtime.controls import Flow, Sampling
from indextts_runtime.engines.host_cpu import usable_cores
from indextts_runtime.engines.torch_memory import TorchMemory
from indextts_runtime.errors import SetupError
from indextts_runtime.memory_plan import plan_memory
from indextts_runtime.repository import Repository
from indextts_runtime.s2mel import S2Mel
from indextts_runtime.sequences import Prompt
from indextts_runtime.server.preflight import check_engines
from indextts_runtime.settings import Settings
from kit import FULL, KIT, TINY, clip, limit, load_cases, recordings
from stages import Stages, read_wav

SPAWN = multiprocessing.get_context("spawn")  # CUDA does not survive a fork.
ENGINE_MODULES = {
    "torch": ["torch"],
    "onnxruntime": ["onnxruntime"],
    "tensorrt": ["tensorrt", "tensorrt_bindings"],
}
EXPORT_MEMORY = 12 << 30  # Of one full-size export.
USUAL = ["tiny-2.0", "full-2.5", "flow_encoder", "depformer_tiny"]
CODES = 125
STEPS = 24


def installed_engines(device):
    engines = [
        name for name, modules in ENGINE_MODULES.items() if any(map(importlib.util.find_spec, modules))
    ]
    if device == "cpu":
        return [engine for engine in engines if engine != "tensorrt"]
    if "onnxruntime" in engines and Target.choose("onnxruntime", "float32", "auto").device == "cpu":
        engines.remove("onnxruntime")  # The package without CUDA.
    return engines


def export(checkpoint, root, target):
    with redirect_stdout(io.StringIO()):  # Several run at once, so their progress would be a jumble.
        if checkpoint.name in COMPANIONS:
            recipe, options = COMPANIONS[checkpoint.name]
            recipe.export(recipe.locate(checkpoint), root, target, **options)
        else:
            write_repository(Checkpoint(layout.from_directory(checkpoint)), root, target)


def check_companion(name, root, device):
    model, cases = Direct(root, settings=Settings(device=device)), recordings(name)
    check_engines(model.companion)
    precision, lines = model.companion.manifest.precision, [f"on {model.companion.device.name}"]
    rows = [(row_of if precision == "float32" else forced)(case) for case in cases.values()]
    for (label, case), row, together in zip(cases.items(), rows, model.run(rows), strict=True):
        found = max(assert_matches(outputs, case, precision) for outputs in (together, *model.run([row])))
        milliseconds = 1000 * median_seconds(partial(model.run, [row], wanted=()), runs=3)
        lines.append(f"ok     {label:23}largest difference {found:.1e}{milliseconds:10.2f} ms")
    return lines, True


def check(name, root, device, runs):
    """Returns the lines of the report, and whether all passed."""
    if name in COMPANIONS:
        return check_companion(name, root, device)
    repository = Repository.open(root, replace(Settings.from_environment(), device=device, max_sequences=8))
    try:
        plan_memory(repository.manifest, repository.settings, TorchMemory(device, "").memory)
    except SetupError as error:
        return [f"skipped: {error}"], True
    stages = Stages(repository)
    check_engines(stages)
    precision = repository.manifest.precision
    lines, passed = [f"on {repository.device.name}"], True
    for case, alone in product(
        load_cases(name).values(), [True, False] if precision == "float32" else [True]
    ):
        errors, faults = stages.faults(case, alone)
        worst = {
            kind: max(v for k, v in errors.items() if k.endswith(kind))
            for kind in ("logits", "mel", "waveform")
        }
        largest = max(errors, key=errors.get)
        lines.append(
            f"{'FAILED' if faults else 'ok':6} {case.name:23}{'alone' if alone else 'chained':8}"
            + "".join(f"{kind} {value:.1e}  " for kind, value in worst.items())
            + f"largest: {largest} {errors[largest]:.1e} of {limit(largest, precision, alone):.1e}"
            + "".join(f"\n         over its limit: {key} {value:.1e}" for key, value in faults.items())
        )
        passed &= not faults
    if runs and name in FULL:
        lines += [
            f"{stage:36}{1000 * seconds:10.2f} ms" for stage, seconds in time_stages(stages, device, runs)
        ]
    return lines, passed


def median_seconds(action, runs):
    """Each action ends by copying its result to the host, so the GPU's work is all inside it."""
    action()
    times = []
    for _ in range(runs):
        began = time.perf_counter()
        action()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def time_stages(stages, device, runs):
    """The standard request: a 5 s voice, 125 codes, 25 flow steps."""
    samples = np.resize(read_wav(clip("voice_a")), 5 * SAMPLE_RATE)
    features = encoder_inputs(resample(samples, SAMPLE_RATE, ENCODER_RATE)) | {
        "prompt_mel": mel_spectrogram(samples)
    }
    voice = stages.encoders.encode(features, False) | {"prompt_mel": features["prompt_mel"]}
    latents = np.zeros((CODES, stages.manifest.talker.latent_width), np.float32)
    segment = (np.arange(CODES, dtype=np.int32), latents, voice, Flow(), 0)
    # A reward for repeating keeps the stop code away.
    sampling = Sampling(temperature=0, repetition_penalty=0.01)
    prompt = Prompt(voice["speaker_latents"], voice["emotion"], np.arange(30, dtype=np.int32), 0, 0, sampling)
    decoder = stages.decoder

    def step_seconds(batch):
        numbers = list(range(batch))
        for number in numbers:
            decoder.start(number, prompt)
        seconds = median_seconds(lambda: decoder.advance(numbers, 1), STEPS)
        decoder.release(numbers)
        return seconds

    yield "new voice", median_seconds(lambda: stages.encoders.encode(features, False), runs)
    yield "prefill", median_seconds(lambda: (decoder.start(0, prompt), decoder.release([0])), runs)
    for batch in sorted({1, stages.memory_plan.slots}):
        yield f"decoder step, {batch} at once", step_seconds(batch)
    yield "s2mel", median_seconds(lambda: stages.s2mel.render(*segment), runs)
    mel = np.random.default_rng(0).uniform(-9, 0, (430, 80)).astype(np.float32)
    yield "vocoder", median_seconds(lambda: stages.vocoder.render(mel), runs)

    busy = SPAWN.Event()
    rival = SPAWN.Process(target=render_for_ever, args=(stages.root, device, segment, busy))
    rival.start()
    try:
        while not busy.wait(1):
            assert rival.is_alive(), "the second process could not run S2Mel"
        yield "decoder step, beside S2Mel", step_seconds(1)
    finally:
        rival.kill()


def render_for_ever(root, device, segment, busy):
    Repository.records_at_start = False  # It needs one bucket only.
    s2mel = S2Mel(Repository.open(root, Settings(device=device)))
    s2mel.render(*segment[:3], Flow(diffusion_steps=1), 0)
    while True:
        busy.set()
        s2mel.render(*segment)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--engine", nargs="+", choices=ENGINE_MODULES, help="(default: all that are installed)"
    )
    parser.add_argument(
        "--precision", nargs="+", default=["float32", "float16"], choices=["float32", "float16", "bfloat16"]
    )
    parser.add_argument("--checkpoint", nargs="+", choices=[*TINY, *FULL, *COMPANIONS], default=USUAL)
    parser.add_argument("--device", default="cuda", help="cuda, cuda:N, or cpu to try the check itself")
    parser.add_argument("--runs", type=int, default=3, help="of each stage at full size; 0 skips the timing")
    arguments = parser.parse_args()
    began, device = time.monotonic(), arguments.device
    try:
        TorchMemory(device, "")
    except SetupError as error:
        sys.exit(f"error: {error}")

    engines = arguments.engine or installed_engines(device)
    combinations = list(product(arguments.checkpoint, engines, arguments.precision))
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    workers = max(1, min(usable_cores(), memory // EXPORT_MEMORY))
    failures = 0
    with tempfile.TemporaryDirectory(prefix="gpu-check-") as work:
        roots = {key: Path(work, "-".join(key)) for key in combinations}
        print(f"Making {len(roots)} repositories in {work}", flush=True)
        with ProcessPoolExecutor(workers, SPAWN, max_tasks_per_child=1) as pool:
            manifests = [KIT / "manifests" / f"{name}.json" for name in arguments.checkpoint]
            list(pool.map(write_checkpoint, manifests, [Path(work, name) for name in arguments.checkpoint]))
            exports = {
                key: pool.submit(export, Path(work, key[0]), root, Target(*key[1:], device.partition(":")[0]))
                for key, root in roots.items()
            }
        # One at a time, each in a new process, so that each has the whole GPU.
        for key, root in roots.items():
            print(f"\n{' '.join(key)}, at {time.monotonic() - began:.0f} s", flush=True)
            try:
                exports[key].result()
                with ProcessPoolExecutor(1, SPAWN) as pool:
                    lines, passed = pool.submit(check, key[0], root, device, arguments.runs).result()
            except Exception as error:  # One repository's failure must not hide the others' results.
                lines, passed = [f"FAILED {type(error).__name__}: {error}"], False
            print(*(f"  {line}" for line in lines), sep="\n", flush=True)
            failures += not passed
    print(f"\n{failures} of {len(roots)} repositories failed, in {time.monotonic() - began:.0f} s")
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
