"""Checks a fused form of a graph before it may serve, and lets the sampling kernel replace its graph.

A kernel or a compiled graph that cannot be built, or that gives wrong results, is never an error. A warning
names it, the plain form serves, and a file beside the graph keeps later starts from trying it again.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import torch

from ..errors import first_line
from ..manifest.specs import GraphSpec
from .build_files import FAILED, build_file
from .cuda_faults import fatal_cuda_error
from .cuda_graphs import Bind, CudaGraphDevice, CudaGraphEngine, positional_bind
from .toolchain import missing_tools


def verified_form(
    device: CudaGraphDevice, path: Path, spec: GraphSpec, title: str, build: Callable[[], Bind]
) -> Bind | None:
    """Builds a form of the graph at `path`. Returns it if it gives the outputs that export stored."""
    # Installing a missing compiler changes the name, and so has the form tried again.
    failure = build_file(path, f"{title} {device.name} {missing_tools()}", FAILED)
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


def sampling_kernel(device: CudaGraphDevice, path: Path, spec: GraphSpec) -> Bind | None:
    """Returns the kernel that stands in for this graph, if it is a sampler and the kernel works here."""
    if not device.fuses or spec.banned_tokens is None:
        return None

    def build() -> Bind:
        from ..kernels import sampler  # It is imported here, so that a missing Triton is only a warning.

        allowed = torch.ones(int(spec.inputs["logits"][1]), dtype=torch.bool)
        allowed[spec.banned_tokens] = False
        return positional_bind(partial(sampler.run, device.upload(allowed)), spec)

    return verified_form(device, path, spec, "the kernel 'sampler'", build)
