"""Each package stays small at its top, and loads only what its job needs."""

import re
import subprocess
import sys

import pytest

from indextts_protocol import VERSION
from testkit.paths import CHECKOUT

MAX_LOOSE_FILES = 10
SERVERS = {"fastapi", "starlette", "uvicorn", "websockets", "aiohttp.web"}
PARSERS = {"markdown_it", "mdit_py_plugins", "ttconv", "chardet", "yaml"}
OUR_OTHERS = {"indextts_cli", "indextts_gateway", "indextts_runtime", "indextts_export"}


def loaded_by(statements):
    script = f"import sys; before = set(sys.modules); {statements}; print(*set(sys.modules) - before)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_the_protocol_needs_only_the_standard_library():
    modules = sorted(path.stem for path in CHECKOUT.glob("protocol/indextts_protocol/[a-z]*.py"))
    loaded = loaded_by(f"from indextts_protocol import {', '.join(modules)}")
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names == {"indextts_protocol"}


def test_the_client_loads_no_web_server_parser_of_documents_or_tracer():
    loaded = loaded_by("from indextts_client import *; from indextts_client.transports import grpc, http")
    assert "tritonclient" in loaded
    assert not loaded & {*SERVERS, *PARSERS, *OUR_OTHERS, "opentelemetry", "torch"}


@pytest.mark.parametrize(
    "pattern",
    ["*/indextts_*/", "*/indextts_runtime/text/", "bench/", "pocket/", "testkit/", "tools/", "docs/"],
)
def test_a_top_folder_has_few_loose_files(pattern):
    counts = {folder: sum(path.is_file() for path in folder.iterdir()) for folder in CHECKOUT.glob(pattern)}
    assert max(counts.values()) <= MAX_LOOSE_FILES, counts


def test_the_version_is_the_changelogs_newest(command):
    listed = re.findall(r"^## (\S+)", (CHECKOUT / "CHANGELOG.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert command("--version").stdout.strip() == VERSION == listed[0]
    numbers = [tuple(map(int, release.split("."))) for release in listed]
    assert numbers == sorted(set(numbers), reverse=True)
