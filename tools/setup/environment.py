"""Makes the virtual environment, and installs in it only the extras that a target needs."""

from __future__ import annotations

import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

from .interpreter import choose_python, shortcoming
from .steps import LOG, SetupFailed, Step

CONSTRAINTS = Path("constraints.txt")
KERNELS = Path("export/indextts_export/cpu_kernels")
TOOLCHAIN = Path(__file__).parents[2] / "runtime/indextts_runtime/engines/toolchain.py"
ENGINES = ("server", "gpu")  # An environment holds one, because their ONNX Runtimes overwrite each other.
LEAST_GLIBC = (2, 35)
# An extra needs about so many gigabytes while it is installed, with pip's downloads.
GIGABYTES = {"server": 2.5, "gpu": 14.0, "dev": 3.0, "japanese": 0.4, "emotion": 0.2}
TORCH_INDEX = "https://download.pytorch.org/whl/cpu"


def install(venv: Path, python: str, engines: str, extras: list[str], compiles: bool = False) -> None:
    """A file in the environment marks each installed extra, and says by its time whether it is current.

    With `compiles`, the torch engine is to run on a GPU, and so needs a compiler.
    """
    wanted = [engines, *extras]
    sources = [Path("pyproject.toml"), CONSTRAINTS, *KERNELS.glob("*.[ch]")]
    changed = max(path.stat().st_mtime for path in sources)
    marks = {extra: venv / f".installed-{extra}" for extra in wanted}
    runs = (venv / "bin/python").exists()  # This link breaks when the system's Python is upgraded.
    if runs and all(mark.exists() and mark.stat().st_mtime >= changed for mark in marks.values()):
        if compiles:
            check_compiler(venv)
        return

    check_system()
    has_other_engines = any((venv / f".installed-{each}").exists() for each in ENGINES if each != engines)
    is_new = has_other_engines or bool(shortcoming(venv / "bin/python"))
    check_disk(venv, [extra for extra, mark in marks.items() if is_new or not mark.exists()])
    LOG.unlink(missing_ok=True)
    if is_new:
        _create(venv, choose_python(python))
    if compiles:
        check_compiler(venv)
    # Python compiles the modules that are used, which are few of those installed.
    pip = [str(venv / "bin/python"), "-m", "pip", "install", "--no-compile", "--constraint", str(CONSTRAINTS)]
    if engines == "server":
        _install_cpu_torch(pip)
    with Step(f"Installing indextts-triton[{','.join(wanted)}] in {venv}") as step:
        step.run(*pip, "--editable", f".[{','.join(wanted)}]")
    for mark in marks.values():
        mark.touch()


def check_system() -> None:
    library, version = platform.libc_ver()
    if platform.system() != "Linux":
        found = platform.system()
    elif library != "glibc":
        found = "another C library"
    elif tuple(map(int, version.split(".")[:2])) < LEAST_GLIBC:
        found = f"glibc {version}"
    else:
        return
    least = ".".join(map(str, LEAST_GLIBC))
    raise SetupFailed(
        f"the embedded Triton needs Linux with glibc {least} or later (Ubuntu 22.04, Debian 12), and this "
        f"machine has {found}.\nUse `docker compose up` instead. `pip install .` gives the client alone."
    )


def check_compiler(venv: Path) -> None:
    if os.environ.get("INDEXTTS_FUSION") == "off":
        return
    if missing := subprocess.check_output([venv / "bin/python", "-I", TOOLCHAIN], text=True):
        raise SetupFailed(
            f"{missing}.\nInstall that and run make again. Or do without the kernels, and so more slowly, "
            "with INDEXTTS_FUSION=off in the environment; or take ENGINE=tensorrt."
        )


def check_disk(venv: Path, extras: list[str]) -> None:
    needed = sum(GIGABYTES.get(extra, 0) for extra in extras)
    place = next(folder for folder in (venv.resolve(), *venv.resolve().parents) if folder.exists())
    free = shutil.disk_usage(place).free / 1e9
    if free < needed:
        raise SetupFailed(
            f"installing needs about {needed:.1f} GB, and {place} has {free:.1f} GB free. "
            "Make room, or name a folder on another disk with VENV=PATH."
        )


def _create(venv: Path, python: str) -> None:
    if venv.exists() and any(venv.iterdir()) and not (venv / "pyvenv.cfg").exists():
        raise SetupFailed(f"{venv} is neither empty nor a virtual environment; name another with VENV=PATH")
    with Step(f"Making {venv} with {python}") as step:
        step.run(python, "-m", "venv", "--clear", venv)


def _install_cpu_torch(pip: list[str]) -> None:
    """PyPI's torch brings 3 GB of CUDA. The build for CPUs is on an index of PyTorch's own."""
    (version,) = re.findall(r"^torch==(\S+)", CONSTRAINTS.read_text(encoding="utf-8"), re.MULTILINE)
    command = [*pip, "--no-deps", "--retries=1", f"torch=={version}+cpu"]
    index = os.environ.get("TORCH_INDEX") or TORCH_INDEX
    with Step(f"Installing torch {version} for CPUs") as step:
        # It may be installed already, or on an index that pip is configured with.
        is_installed = step.succeeds(*command) or step.succeeds(*command, f"--index-url={index}")
    if not is_installed:
        print(
            f"{index} did not provide it, so PyPI's torch is used, which downloads 3 GB more. "
            "To avoid that, press Ctrl-C and set TORCH_INDEX to a mirror."
        )
