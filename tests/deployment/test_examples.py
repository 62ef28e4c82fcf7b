"""Runs the examples of the README and the docs, page by page, against the real server.

A block with `title="NAME"` is a file for the later ones. Commands that would download, install or serve have
tests of their own. Here they are parsed, and some other test must use each of their options and programs.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from functools import cache
from pathlib import Path

import pytest

from indextts_cli.main import build_parser
from testkit.conformance.kit import KIT, clip
from testkit.paths import CHECKOUT
from testkit.servers import Server
from testkit.sounds import decode, encode

BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/**/*.md"))]
    if BLOCK.search(page.read_text())
]
RUN = re.compile(r"curl |echo |indextts-triton (speak|read|batch|dub|voices|doctor) ?")
# These need a container engine, a cluster or the official weights. Other tests build their files.
CANNOT_RUN = {"docker", "kubectl", "modelscope"}


@pytest.fixture(scope="module")
def running(exported, tmp_path_factory):
    """It defaults to a second of audio and one solver step, so the examples are quick as they are."""
    root = shutil.copytree(exported("tiny-2.5"), tmp_path_factory.mktemp("examples") / "repository")
    shutil.copytree(exported("flow_encoder"), root, dirs_exist_ok=True)
    manifest = json.loads((root / "manifest.json").read_text())
    manifest["talker"]["max_codes"], manifest["s2mel"]["steps"] = 25, 1
    (root / "manifest.json").write_text(json.dumps(manifest))
    options = [f"--voices-dir={root.parent / 'voices'}", f"--default-voice={KIT / 'audio/voice_a.wav'}"]
    with Server(root, "--gateway", "--gateway-port=0", *options) as server:
        yield server


@cache
def words_of_other_tests():
    files = [*CHECKOUT.glob("tests/**/*.py"), *CHECKOUT.glob("testkit/**/*.py")]
    only_parsing = {Path(__file__).name, "test_makefile.py"}
    text = "".join(file.read_text() for file in files if file.name not in only_parsing)
    return set(re.findall(r"[\w-]+", text))


def check_without_running(line):
    program, *arguments = [
        word for word in shlex.split(line, comments=True) if not re.match("[A-Z_]+=", word)
    ]
    options = {word.partition("=")[0] for word in arguments if word.startswith("--")}
    if program == "indextts-triton":
        build_parser().parse_args(arguments)
        assert {arguments[0], *options} - words_of_other_tests() == set(), line
    elif program == "make":  # test_makefile.py sees to it that each target has a test.
        makefile = (CHECKOUT / "Makefile").read_text()
        assert re.search(rf"^{arguments[0]}:", makefile, re.MULTILINE), line
        assert all(
            re.search(rf"\$\((value )?{name}\)", makefile) for name in re.findall(r"(?<= )([A-Z_]+)=", line)
        ), line
    elif program == "pip":
        extras = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
        assert set(re.findall(r"\w+", arguments[1])) <= set(extras), line
    elif program == "python":
        module = arguments[1] if arguments[0] == "-m" else arguments[0].removesuffix(".py")
        assert re.split(r"[./]", module)[-1] in words_of_other_tests(), line
    elif program == "tritonserver":
        assert options - words_of_other_tests() == set(), line
    else:  # test_perf.py runs the lines of perf_analyzer.
        assert program in CANNOT_RUN | {"perf_analyzer"}, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_work(page, running, tmp_path):
    (tmp_path / "me.wav").write_bytes(clip("voice_a"))
    (tmp_path / "narrator.m4a").write_bytes(encode(*decode(clip("voice_b")), "ipod", "aac"))
    (tmp_path / "chapter.txt").write_text("It was a quiet morning.\n")
    addresses = {"8000": running.http, "8001": running.grpc, "8002": running.metrics}
    addresses["8080"] = running.gateway.removeprefix("http://")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "INDEXTTS_URL": running.grpc, "no_proxy": "*"}

    def run(*command):
        result = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120
        )
        assert result.returncode == 0 and '{"error"' not in result.stdout, f"{command[-1]}\n{result.stderr}"

    for language, name, code in BLOCK.findall(page.read_text()):
        code = re.sub(r"127\.0\.0\.1:(\d+)", lambda address: addresses[address[1]], code)
        if name:
            (tmp_path / name).write_text(code)
        elif language == "python":
            run(sys.executable, "-c", code)
        elif language == "sh":
            for line in filter(None, code.replace("\\\n", "").splitlines()):
                if RUN.match(line):
                    run("bash", "-o", "pipefail", "-c", line)
                else:
                    check_without_running(line)
