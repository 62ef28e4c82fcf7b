"""Compiles each kernel for the GPUs named, as a full-size model launches it, and prints what it would use.

    python -m tests.support.compile_kernels 80 90

It needs a process of its own, because the other tests run Triton as an interpreter.
"""

import json
import re
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from indextts_runtime.engines.torch_program import NEEDS_AMPERE
from indextts_runtime.kernels import (
    anti_aliased_snake,
    beam_candidates,
    left_padded_attention,
    paged_attention,
    projection,
    sampler,
    split_attention,
)

# A block may have so many KiB, by the table of compute capabilities in CUDA's programming guide.
SHARED_KIB = {75: 64, 80: 163, 89: 99, 90: 227, 120: 99}


def launches(dtype):
    """Gives, for each kernel, a call of its own launcher."""
    lengths, taps, per_channel = torch.ones(2, dtype=torch.int32), torch.ones(24, 1, 7), torch.ones(24, 1)
    signal = torch.ones(2, 24, 33)
    snake = signal.to(dtype), per_channel, per_channel, *[taps] * 4, lengths, 4, dtype
    pages, table = torch.empty(9, 16, 20, 64, dtype=dtype), torch.zeros(2, 152, dtype=torch.int32)
    step = torch.ones(2, 1, 3840, dtype=dtype), pages, pages.clone(), lengths, lengths, table
    frames, visible = torch.ones(2, 9, 512, dtype=dtype), torch.ones(2, 9, dtype=torch.bool)
    yield (
        "anti_aliased_snake",
        lambda: anti_aliased_snake.run(*snake, torch.ones(24, dtype=dtype), signal, True),
    )
    yield "paged_attention", lambda: paged_attention.run(*step)
    yield "split_attention", lambda: split_attention.run(*step)
    yield "left_padded_attention", lambda: left_padded_attention.run(frames, frames, frames, visible, 8)
    if dtype == torch.float32:
        logits, controls = torch.ones(2, 8194), torch.ones(2)
        sampling = logits[0] > 0, logits, logits > 0, controls, controls, lengths, controls
        yield "sampler", lambda: sampler.run(*sampling, controls)
        yield "beam_candidates", lambda: beam_candidates.run(*sampling, torch.ones(2, 64))
        return
    # A product with a norm and GELU in half precision, and one with a residual and 8-bit weights.
    hidden, inner, norm = torch.ones(2, 1, 1280), torch.ones(2, 1, 5120, dtype=dtype), torch.ones(1280)
    up = torch.empty(5120, 1280, dtype=dtype), None, inner[0, 0]
    down = torch.empty(1280, 80, 64, dtype=torch.int8), torch.ones(1280, 80, dtype=dtype), norm.to(dtype)
    yield "projection", lambda: projection.run(hidden, *up, norm, norm, 1e-5, True, None, dtype)
    yield "projection", lambda: projection.run(inner, *down, None, None, 0.0, False, hidden, torch.float32)


def resources(compiled):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(compiled.asm["cubin"])
        file.flush()
        usage = subprocess.check_output(
            [triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True
        )
    registers, stack = map(int, re.search(r"REG:(\d+) STACK:(\d+)", usage).groups())
    uses_tensor_cores = "mma" in compiled.asm["ptx"]
    return {
        "shared": compiled.metadata.shared,
        "registers": registers,
        "stack": stack,
        "mma": uses_tensor_cores,
    }


def main(capabilities):
    compiled, launch = [], triton.JITFunction.run
    triton.JITFunction.run = lambda *given, **options: compiled.append(
        launch(*given, **options | {"warmup": True})
    )
    for capability in capabilities:
        # This double of the driver names a GPU, and can launch nothing.
        driver = SimpleNamespace(
            get_current_device=lambda number=capability: number,
            get_current_stream=lambda device: 0,
            get_current_target=lambda number=capability: GPUTarget("cuda", number, 32),
        )
        triton.runtime.driver.set_active(driver)
        for dtype in [torch.float32, torch.float16] + [torch.bfloat16] * (capability >= 80):
            for name, call in launches(dtype):
                if capability >= 80 or name not in NEEDS_AMPERE:
                    call()
                    found = {"kernel": name, "capability": capability, "dtype": str(dtype)}
                    print(json.dumps(found | resources(compiled.pop())), flush=True)


if __name__ == "__main__":
    main(list(map(int, sys.argv[1:])))
