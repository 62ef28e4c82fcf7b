"""Compiles the kernels that Inductor wrote, as it would launch them, and prints what each would use.

    python -m tests.support.compile_generated < KERNELS.json

The file lists each kernel's name, source and compute capability.
It needs a process of its own, because the other tests run Triton as an interpreter.
"""

import json
import sys
from unittest import mock

from torch._inductor.runtime import triton_helpers, triton_heuristics

from testkit.doubles.inductor import load_kernel
from tests.support.compile_kernels import resources


def main(kernels):
    # What Inductor makes of a compiled kernel next needs a driver, so the compiler's own result is taken.
    patches = {"TritonCompileResult": lambda binary, *others: binary}
    with (
        mock.patch.multiple(triton_heuristics, **patches),
        mock.patch.object(
            triton_heuristics.StaticTritonCompileResult, "can_statically_launch", lambda *_: None
        ),
        mock.patch.object(triton_helpers, "set_driver_to_gpu", lambda: None),
    ):
        for name, source, capability in kernels:
            card = f"cc={capability}, major={capability // 10}"
            kernel = load_kernel(name, source.replace("cc=90, major=9", card))
            for launch in kernel.configs:
                binary = kernel._precompile_config(launch)
                found = {"kernel": name, "capability": binary.metadata.target.arch}
                print(json.dumps(found | resources(binary)), flush=True)


if __name__ == "__main__":
    main(json.load(sys.stdin))
