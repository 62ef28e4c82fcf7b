"""Checks that this Python has what OpenAI's Triton needs to build a kernel's launcher.

`make` runs this file as a script before anything is installed, so it imports only the standard library.
"""

import os
import shutil
import sys
import sysconfig
from pathlib import Path


def missing_tools() -> str:
    """Says what is missing and how to get it, or returns "" if nothing is."""
    missing = {}
    if not any(map(shutil.which, [os.environ["CC"]] if os.environ.get("CC") else ["gcc", "clang"])):
        missing["a C compiler"] = "gcc"
    if not Path(sysconfig.get_config_var("INCLUDEPY"), "Python.h").exists():
        missing["Python's headers"] = f"python{sysconfig.get_python_version()}-dev"
    if not missing:
        return ""
    return (
        f"the torch engine needs {' and '.join(missing)} to compile its GPU kernels "
        f"(on Debian or Ubuntu: apt install {' '.join(missing.values())})"
    )


if __name__ == "__main__":
    sys.stdout.write(missing_tools())
