"""Runs a target of the checkout's Makefile for real, in the environment that the tests are running in."""

import shutil
import subprocess
import sys

from testkit.paths import BUILD, CHECKOUT

MAKE = ["make", "--silent", f"VENV={sys.prefix}", "DEVICE=cpu"]
MAKE += ["INSTALL=true", "ADD_PACKAGES=true"]  # A test installs nothing into that environment.


def run_make(target, *settings, folder=CHECKOUT, status=0, **options):
    """Returns all that the target printed. `test_makefile.py` looks for a call that names each target."""
    options |= {"cwd": folder, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    result = subprocess.run([*MAKE, target, *settings], **options)
    assert result.returncode == status, result.stdout
    return result.stdout


def workspace(folder, exports=None):
    """Fills a folder with links to the checkout, and gives it a `build` of its own.

    `exports` maps a place in `build` to a shared export. A target finds its copy current, and saves the time.
    """
    for name in ("Makefile", "bench", "model_repository", "pocket", "testkit", "tools"):
        (folder / name).symlink_to(CHECKOUT / name)
    (folder / "build/bench").mkdir(parents=True)
    (folder / "build/bench/checkpoints").symlink_to(BUILD / "checkpoints")
    for place, repository in (exports or {}).items():
        shutil.copytree(repository, folder / "build" / place)
    return folder
