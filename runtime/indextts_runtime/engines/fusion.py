"""Checks a fused form of a graph before it may serve, and lets the sampling kernel replace its graph.

A kernel or a compiled graph that cannot be built, or that gives wrong results, is never an error. A warning
names it, and the plain form serves.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from ..manifest.specs import GraphSpec
from .cuda_graphs import Bind, CudaGraphDevice, CudaGraphEngine, positional_bind
from .self_check import largest_error, load_reference_cases


def checked(
    device: CudaGraphDevice, path: Path, spec: GraphSpec, title: str, build: Callable[[], Bind]
) -> Bind | None:
    """Builds a form of the graph at `path`. Returns it if it gives the outputs that export stored."""
    try:
        bind = build()
        engine, cases = CudaGraphEngine(bind, spec, device), load_reference_cases(path, spec)
        # On a GPU the form must also survive being captured. A CPU would only run it twice.
        error = largest_error(device, engine, spec, cases, replay=spec.replayable and bool(device.memory))
        if error <= spec.tolerance:
            return bind
        problem = f"it is {error:.1e} from the outputs stored at export, and may be {spec.tolerance:.1e}"
    except Exception as failure:  # Compilers and drivers raise every kind.
        cause = str(failure).strip().partition("\n")[0]
        problem = f"{type(failure).__name__}: {cause}"
    fallback = f"{title} cannot be used for '{path.stem}', so a slower plain form serves ({problem})"
    device.fallbacks.append(fallback)
    print(f"warning: {fallback}", file=sys.stderr, flush=True)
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

    return checked(device, path, spec, "the kernel 'sampler'", build)
