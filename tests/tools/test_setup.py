"""What `make` does before anything is installed. The card is a double: a script named nvidia-smi."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from testkit.paths import CHECKOUT
from tools.setup import environment, interpreter
from tools.setup.steps import SetupFailed
from tools.setup.target import export_options, find_card

H100 = "NVIDIA H100 80GB HBM3, 580.65.06, 9.0, 81559"
ON_THE_CARD = ["--device=auto"]


def program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Gives a checkout whose PATH has only its folder `bin`, on a disk with room for any install."""
    for name in ("pyproject.toml", "constraints.txt"):
        shutil.copy2(CHECKOUT / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("PYENV_ROOT", str(tmp_path / "pyenv"))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=10**12))
    return tmp_path


@pytest.fixture
def venv(machine):
    """Gives an environment whose pip only notes what it was asked for."""
    program(machine / "env/bin/python", '[ "$1" = -c ] || echo "$*" >> pip.log')
    return Path("env")


@pytest.mark.parametrize(
    ("card", "choices", "flags", "said"),
    [
        (None, {}, [], ""),
        (None, {"engine": "torch"}, ["--engine=torch"], ""),
        (H100, {}, ON_THE_CARD, "Using NVIDIA H100 80GB HBM3 with torch in float16, or with the next"),
        (H100, {"engine": "torch"}, ["--engine=torch", "--device=cuda"], "with torch in float16. "),
        (H100, {"device": "cpu"}, ["--device=cpu"], ""),
        (H100, {"preset": "int8"}, ["--device=auto"], "with torch in float16"),
        (
            H100,
            {"preset": "int8", "precision": "float32"},
            ["--precision=float32", "--device=cpu"],
            "needs torch in half",
        ),
        ("NVIDIA A10G, 550.54.15, 8.6, 23028", {}, ["--device=cpu"], "needs driver 580, and this is 550"),
        ("Tesla V100, 580.65.06, 7.0, 16384", {}, ["--device=cpu"], "needs compute capability 7.5"),
        ("NVIDIA T600, 580.65.06, 7.5, 4096", {}, ["--device=cpu"], "it has 4,096"),
        ("NVIDIA T600, 580.65.06, 7.5, 4096", {"device": "cuda"}, ["--device=cuda"], "Using NVIDIA T600"),
        ("NVIDIA GB10, 580.95.05, 12.1, [N/A]", {}, ON_THE_CARD, "Using NVIDIA GB10"),
        ("Failed to initialize NVML", {}, ["--device=cpu"], "nvidia-smi does not describe it"),
    ],
)
def test_a_usable_card_is_chosen_and_the_choice_is_explained(machine, card, choices, flags, said):
    if card:
        program(machine / "bin/nvidia-smi", f"echo '{card}'")
    unset = dict.fromkeys(["engine", "precision", "preset", "extra"], "") | {"device": "auto"}

    chosen, explanation = export_options(find_card(), **unset | choices)

    assert chosen == flags and said in explanation and bool(said) == bool(explanation)


def test_this_python_will_do_and_one_that_is_too_new_will_not(machine):
    pretends = "import sys; sys.version_info = (3, 13, 0); exec(sys.argv[2])"
    too_new = program(machine / "bin/python3", f"exec {sys.executable} -c '{pretends}' \"$@\"")

    assert interpreter.shortcoming(sys.executable) == ""
    with pytest.raises(SetupFailed, match=r"is Python 3\.13, and Triton needs 3\.11 or 3\.12"):
        interpreter.choose_python(str(too_new))


def test_uv_is_asked_only_when_no_python_will_do(machine):
    program(machine / "bin/python3", "echo is Python 3.13")
    program(machine / "bin/uv", f'echo "$*" >> uv.log; [ "$2" != find ] || echo {sys.executable}')
    assert interpreter.choose_python("") == sys.executable
    assert Path("uv.log").read_text().startswith("python install --no-bin 3.11\n")

    program(machine / "bin/uv", "echo no route to GitHub; exit 2")
    with pytest.raises(SetupFailed, match=r"no route to GitHub\n.*UV_PYTHON_INSTALL_MIRROR"):
        interpreter.choose_python("")

    program(machine / "bin/python3.12", "true")
    assert interpreter.choose_python("") == "python3.12"


def test_only_what_is_asked_for_is_installed_and_only_once(venv, capsys):
    def installs(*extras):
        Path("pip.log").write_text("")
        environment.install(venv, "", "server", list(extras))
        return [line.split()[-1] for line in Path("pip.log").read_text().splitlines()]

    torch, package = installs()
    assert torch.endswith("+cpu") and package == ".[server]"
    assert len(capsys.readouterr().out.splitlines()) == 2
    assert installs() == [] and installs("dev")[-1] == ".[server,dev]" and installs() == []
    os.utime("constraints.txt", (2**32, 2**32))
    assert installs()[-1] == ".[server]"


def test_the_commands_run_on_a_python_that_has_no_packages(machine, venv):
    def setup(*arguments):
        command = [sys.executable, "-S", "-m", "tools.setup", *arguments]
        return subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(CHECKOUT)}, text=True)

    program(machine / "bin/nvidia-smi", f"echo '{H100}'")
    assert setup("target", "--device=auto", "--engine=torch").split() == ["--engine=torch", "--device=cuda"]
    for extra in ("server", "dev"):  # This process sees the real disk, and a stale extra needs no room on it.
        (mark := venv / f".installed-{extra}").touch()
        os.utime(mark, (0, 0))
    setup("install", f"--venv={venv}", "server", "dev")
    assert Path("pip.log").read_text().endswith(".[server,dev]\n")


def test_an_old_glibc_or_a_full_disk_stops_the_install_before_it_begins(venv, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=10**9))
    with pytest.raises(SetupFailed, match=r"has 1\.0 GB free"):
        environment.install(venv, "", "server", [])
    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", "2.31"))
    with pytest.raises(SetupFailed, match=r"glibc 2\.35 or later .* has glibc 2\.31"):
        environment.install(venv, "", "server", [])
    assert not Path("pip.log").exists()


def test_a_missing_compiler_stops_the_install_for_a_gpu_before_any_download(machine, monkeypatch):
    python = program(
        machine / "env/bin/python", f'[ "$1" = -m ] && echo "$*" >> pip.log || exec {sys.executable} "$@"'
    )
    monkeypatch.delenv("CC", raising=False)
    with pytest.raises(SetupFailed, match=r"needs a C compiler .*apt install gcc"):
        environment.install(python.parents[1], "", "gpu", [], compiles=True)
    assert not Path("pip.log").exists()
    program(machine / "bin/gcc", "true")
    environment.install(python.parents[1], "", "gpu", [], compiles=True)
    assert Path("pip.log").read_text().endswith(".[gpu]\n")


def test_a_folder_of_the_users_is_never_cleared_for_an_environment(machine):
    (machine / "mine").mkdir()
    (machine / "mine/notes.txt").touch()
    with pytest.raises(SetupFailed, match="neither empty nor a virtual environment"):
        environment.install(Path("mine"), sys.executable, "server", [])
    assert (machine / "mine/notes.txt").exists()
