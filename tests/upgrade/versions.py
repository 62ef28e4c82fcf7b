"""Takes a release out of git, and runs programs with its code or with today's."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from testkit.paths import CHECKOUT

# The commit of each release. Every test in this folder runs once for each.
RELEASES = {"0.1.0": "8a825cd", "0.2.0": "479b183"}
CACHE = CHECKOUT / "build" / "upgrade"
PACKAGES = ["indextts_client", "indextts_export", "indextts_runtime"]  # Every version has these.


class MissingRelease(Exception):
    """The clone's history does not reach back to a release."""


@dataclass(frozen=True)
class Version:
    """The project's source tree at one commit. All versions share the installed dependencies."""

    root: Path

    @property
    def environment(self):
        """Python searches PYTHONPATH before the editable install, so this version's packages win."""
        folders = [str(package.parent) for package in self.root.glob("*/indextts_*")]
        return os.environ | {"PYTHONPATH": os.pathsep.join(folders)}

    def package_file(self, package):
        return self.root / package.removeprefix("indextts_") / package / "__init__.py"

    @property
    def command_module(self):
        return "indextts_cli" if self.package_file("indextts_cli").exists() else "indextts_client"

    @property
    def has_aligner(self):
        return (self.root / "model_repository" / "aligner").exists()

    def run(self, *arguments, cwd=None):
        """Runs Python with this version's packages."""
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(
            command, cwd=cwd or self.root, env=self.environment, capture_output=True, text=True
        )

    def python(self, *arguments, cwd=None):
        """Does the same, requires success, and returns the output."""
        result = self.run(*arguments, cwd=cwd)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def command(self, *arguments, cwd=None):
        """Runs this version's `indextts-triton`."""
        return self.python("-m", self.command_module, *arguments, cwd=cwd)


TODAY = Version(CHECKOUT)


def unpack_release(commit):
    """Returns the release's source tree, which is kept in `build/upgrade` between runs."""
    root = CACHE / commit / "source"
    with FileLock(CACHE / f"{commit}.lock"):
        if not root.exists():
            archive = _git_archive(commit)
            partial = root.with_name("source.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            subprocess.run(["tar", "-x", "-C", partial], input=archive, check=True)
            partial.rename(root)
    return Version(root)


def _git_archive(commit):
    advice = "Use a git clone, and if it is shallow, fetch its history with `git fetch --unshallow`."
    if not shutil.which("git"):
        raise MissingRelease(f"Release {commit} is taken from git, which is not installed. {advice}")
    result = subprocess.run(["git", "archive", commit], cwd=CHECKOUT, capture_output=True)
    if result.returncode:
        reason = result.stderr.decode(errors="replace").strip()
        raise MissingRelease(f"Release {commit} is not in this checkout's history ({reason}). {advice}")
    return result.stdout
