"""Takes a release out of git, and runs programs with its code or with today's."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from testkit.paths import CHECKOUT

# The commits that have been released. Every test in this folder runs once for each.
RELEASES = ["8a825cd"]
CACHE = CHECKOUT / "build" / "upgrade"
PACKAGE_FOLDERS = {"indextts_client": "client", "indextts_export": "export", "indextts_runtime": "runtime"}


class MissingRelease(Exception):
    """The clone's history does not reach back to a release."""


@dataclass(frozen=True)
class Version:
    """The project's source tree at one commit. All versions share the installed dependencies."""

    root: Path

    @property
    def environment(self):
        """Python searches PYTHONPATH before the editable install, so this version's packages win."""
        folders = [str(self.root / folder) for folder in PACKAGE_FOLDERS.values()]
        return os.environ | {"PYTHONPATH": os.pathsep.join(folders)}

    def package_file(self, package):
        return self.root / PACKAGE_FOLDERS[package] / package / "__init__.py"

    def python(self, *arguments, cwd=None):
        """Runs Python with this version's packages. It must succeed, and its output is returned."""
        result = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=cwd or self.root,
            env=self.environment,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def command(self, *arguments, cwd=None):
        """Runs this version's `indextts-triton`."""
        return self.python("-m", "indextts_client", *arguments, cwd=cwd)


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
