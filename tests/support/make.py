"""Runs a target of the checkout's Makefile for real, in the environment that the tests are running in."""

import subprocess
import sys

from testkit.paths import CHECKOUT

MAKE = ["make", "--silent", f"--directory={CHECKOUT}", f"VENV={sys.prefix}", "DEVICE=cpu"]
MAKE += ["INSTALL=true", "ADD_PACKAGES=true"]  # A test installs nothing into that environment.


def run_make(target, *settings, status=0, **options):
    """Returns all that the target printed. `test_makefile.py` looks for a call that names each target."""
    command = [*MAKE, target, *settings]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    assert result.returncode == status, result.stdout
    return result.stdout
