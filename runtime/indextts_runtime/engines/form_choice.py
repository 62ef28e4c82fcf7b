"""Times the decoder with and without each kernel that may lose on some cards, and remembers what won."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from ..manifest.specs import MAX, GraphSpec
from .build_files import build_file
from .cuda_graphs import Bind, CudaGraphDevice, CudaGraphEngine
from .kv_cache import open_cache

# A narrow card is filled without the first, and cuBLAS may read weights so much faster as to beat the second.
CONTESTED = ("split_attention", "projection")
TIMED_STEPS = [(1, 512), (8, 256)]  # Each is a number of sequences, and their length.
TURNS, ROUNDS, STEPS_PER_ROUND = 4, 5, 10


def fastest_form(
    device: CudaGraphDevice,
    path: Path,
    spec: GraphSpec,
    kernels: list[str],
    form_with: Callable[[list[str]], Bind],
) -> tuple[list[str], Bind]:
    """Returns which of the `kernels` to use, and that form. `form_with` gives only what passed its check."""
    contested = [name for name in CONTESTED if name in kernels]
    if not contested or not device.is_gpu:
        return kernels, form_with(kernels)
    record = build_file(path, f"{device.name} {kernels}", "slower")
    if record.exists():
        left_out = record.read_text(encoding="utf-8").split()
        kernels = [name for name in kernels if name not in left_out]
        return kernels, form_with(kernels)

    best = form_with(kernels)
    for name in contested:
        others = [other for other in kernels if other != name]
        rival = form_with(others)
        # The forms take turns and the least time counts, as other models are being checked on the card.
        times = [[step_seconds(device, spec, form) for form in (best, rival)] for _ in range(TURNS)]
        best_seconds, seconds = np.min(times, axis=0)
        print(
            f"A decode step takes {1000 * best_seconds:.2f} ms with the kernel '{name}', "
            f"and {1000 * seconds:.2f} without",
            flush=True,
        )
        if seconds < best_seconds:
            kernels, best = others, rival
    with suppress(OSError):  # A read-only repository has the forms timed at every start.
        record.write_text(" ".join(name for name in contested if name not in kernels), encoding="utf-8")
    return kernels, best


def step_seconds(device: CudaGraphDevice, spec: GraphSpec, form: Bind) -> float:
    """Returns the mean time of the timed steps, each replayed as a CUDA graph."""
    limits, width = spec.limits[0], int(spec.inputs["rows"][-1])
    times = []
    for wanted_rows, wanted_length in TIMED_STEPS:
        rows, length = min(wanted_rows, limits["sequences"][MAX]), min(wanted_length, limits["span"][MAX])
        engine = open_cache(device, spec, rows, length).bind(CudaGraphEngine(form, spec, device), 0, rows)
        inputs = {
            "rows": device.zeros((rows, 1, width), "float32"),
            "lengths": device.upload(np.full(rows, length, np.int32)),
            "span": device.upload(np.arange(length, dtype=np.int32)),
        }
        rounds = []
        for _ in range(ROUNDS):
            began = time.perf_counter()
            for _ in range(STEPS_PER_ROUND):
                outputs = engine.run(inputs, replay=True)
            device.to_host(outputs["latent"])
            rounds.append(time.perf_counter() - began)
        times.append(min(rounds) / STEPS_PER_ROUND)  # The first round includes the capture.
        del engine  # Its cache goes before the next is made.
    return sum(times) / len(times)
