"""Checks a fused form of a graph before it may serve, and lets the sampling kernels replace their graphs.

A kernel or a compiled graph that cannot be built, or that gives wrong results, is never an error. A warning
names it, the plain form serves, and a file beside the graph keeps later starts from trying it again.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path

import torch

from .. import kernels
from ..errors import first_line
from ..manifest.specs import FEW_TOKENS, GraphSpec
from .build_files import FAILED, build_file
from .cuda_faults import fatal_cuda_error
from .cuda_graphs import Bind, CudaGraphDevice, CudaGraphEngine, Launch, Tensors, positional_bind
from .toolchain import missing_tools


def verified_form(
    device: CudaGraphDevice,
    path: Path,
    spec: GraphSpec,
    title: str,
    build: Callable[[], Bind],
    variant: str = "",
) -> Bind | None:
    """Builds a form of the graph at `path`. Returns it if it gives the outputs that export stored."""
    # Installing a missing compiler changes the name, and so has the form tried again.
    failure = build_file(path, f"{title}{variant} {device.name} {missing_tools()}", FAILED)
    if failure.exists():
        problem = failure.read_text(encoding="utf-8")
    else:
        device.checker.begin_trial(failure)
        try:
            bind = build()
            problem = device.checker.fault(device, CudaGraphEngine(bind, spec, device), path, spec)
        except Exception as error:  # Compilers and drivers raise every kind.
            problem = first_line(error)
        if problem:
            with suppress(OSError):  # A read-only repository has the form tried at every start.
                failure.write_text(problem, encoding="utf-8")
            if fatal := fatal_cuda_error():
                raise fatal  # The plain form would fail too. A new process leaves this form out.
        device.checker.end_trial(passed=not problem)
        if not problem:
            return bind
    print(
        f"warning: {title} cannot be used for '{path.stem}', so a slower plain form serves ({problem}). "
        f"To try it again, delete {failure.resolve()}",
        file=sys.stderr,
        flush=True,
    )
    return None


def with_sampling_kernel(
    device: CudaGraphDevice, path: Path, spec: GraphSpec, load: Callable[[Path, GraphSpec], Bind]
) -> Bind:
    """Returns the kernel that stands in for this graph, if it has one that works here, or else loads it."""
    if not device.fuses or spec.banned_tokens is None:
        return load(path, spec)
    plain = load(path, spec) if "noise" in spec.inputs else None

    def build() -> Bind:
        # It is imported here, so that a missing Triton is only a warning.
        kernel = import_module(f"{kernels.__name__}.{path.stem}")
        allowed = torch.ones(int(spec.inputs["logits"][1]), dtype=torch.bool)
        allowed[spec.banned_tokens] = False
        fused = positional_bind(partial(kernel.run, device.upload(allowed)), spec)

        def bind(tensors: Tensors, for_capture: bool) -> Launch:
            # A beam has noise for each token that top-k leaves. Only a sort can give many of them their rank.
            if plain and tensors["noise"].shape[1] > FEW_TOKENS:
                return plain(tensors, for_capture)
            return fused(tensors, for_capture)

        return bind

    return verified_form(device, path, spec, f"the kernel '{path.stem}'", build) or plain or load(path, spec)
