"""Each kernel compiles for each generation of GPU, and fits its shared memory and its registers."""

import json
import os
import subprocess
import sys

import pytest

from testkit.paths import CHECKOUT
from tests.support.compile_kernels import SHARED_KIB
from tests.support.tiers import slow

pytestmark = pytest.mark.heavy


@pytest.mark.parametrize("capabilities", [[90], slow([75, 80, 89, 120])], ids=str)
def test_every_kernel_compiles_and_fits(capabilities, tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.support.compile_kernels", *map(str, capabilities)]
    output = subprocess.check_output(command, env=environment, cwd=CHECKOUT, text=True)
    print(output)
    builds = [json.loads(line) for line in output.splitlines()]

    assert len(builds) == sum(10 if capability == 75 else 18 for capability in capabilities)
    for build in builds:
        assert build["shared"] <= SHARED_KIB[build["capability"]] * 1024, build
        multiplies = build["kernel"] in ("left_padded_attention", "projection")
        assert build["mma"] == (multiplies and build["capability"] >= 80), build
        if build["dtype"] != "torch.float32" or build["kernel"] != "left_padded_attention":
            assert build["stack"] <= 64, build  # More would be a spill that matters.
