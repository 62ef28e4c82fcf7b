"""Downloading. Each run is a process of its own, as the hub's library reads its settings on import."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from indextts_export.checkpoint import locate
from indextts_export.checkpoint.files import QWEN_FILES
from tests.support.companions import Direct, assert_matches, row_of
from tests.support.kit import load_cases, recordings
from tests.support.paths import CHECKOUT
from tests.support.servers import Server, run
from tests.support.stand_in_hub import StandInHub

GPT = "IndexTeam/IndexTTS-2.5/gpt.pth"
FETCH = """
from indextts_export.checkpoint.hub import Downloader
print(Downloader().fetch("IndexTeam/IndexTTS-2.5", "gpt.pth"))
"""
# The command line, spared the minutes of tracing graphs that other tests have traced.
WITH_KEPT_GRAPHS = f"""
import sys
sys.path.append({str(CHECKOUT)!r})
import indextts_client.cli
from tests.support import exports
exports.keeping_traces().start()
indextts_client.cli.main()
"""
QWEN = """
import json
from indextts_export.checkpoint import locate
print(json.dumps(locate.from_hub("2.5", with_qwen=True).qwen, default=str))
"""
LOCATE = """
import json, pathlib, sys
from indextts_export.checkpoint import locate
source = sys.argv[1]
files = locate.from_hub(source) if source in locate.MODELS else locate.from_directory(pathlib.Path(source))
print(json.dumps(files.paths, default=str))
"""


@pytest.fixture
def hub(checkpoint):
    hub = StandInHub(
        {"IndexTeam/IndexTTS-2.5": checkpoint("tiny-2.5"), "IndexTeam/IndexTTS-2": checkpoint("tiny-2.0")}
    )
    yield hub
    hub.stop()


@pytest.fixture
def environment(hub, tmp_path):
    others = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "HUGGING"))}
    settings = {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "home"), "no_proxy": "127.0.0.1,localhost"}
    return others | settings | {"HF_HUB_DISABLE_TELEMETRY": "1"}


def python(script, environment, *arguments):
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def located(result):
    assert result.returncode == 0, result.stderr
    return {
        role: Path(path).read_bytes() for role, path in json.loads(result.stdout.splitlines()[-1]).items()
    }


def originals(directory):
    return {role: path.read_bytes() for role, path in locate.from_directory(directory).paths.items()}


@pytest.mark.slow
def test_export_resumes_a_download_that_was_cut_off_and_the_result_speaks(hub, environment, tmp_path):
    out = tmp_path / "repository"
    hub.cut = GPT
    failed = run("export", "--out", out, env=environment)

    assert failed.returncode == 1 and not out.exists()
    assert "gpt.pth of IndexTeam/IndexTTS-2.5 cannot be downloaded" in failed.stderr
    assert hub.sent[GPT] == len(hub.files[GPT]) // 2

    hub.cut = None
    resumed = python(WITH_KEPT_GRAPHS, environment, "export", "--out", out)

    assert resumed.returncode == 0, resumed.stderr
    assert "gpt.pth: 100%" in resumed.stderr
    assert hub.sent == {name: len(hub.files[name]) for name in hub.sent}, "a byte was sent twice"
    assert len(hub.sent) == 13 and not any("MaskGCT" in name or "IndexTTS-2/" in name for name in hub.sent)
    assert (tmp_path / "home/hub/models--IndexTeam--IndexTTS-2.5/refs/main").exists()
    case = load_cases("tiny-2.5")["plain"]
    with Server(out) as running:
        case.assert_matches(running.speak(**case.inputs))


@pytest.mark.slow
def test_a_gated_model_says_what_to_do_and_then_downloads(hub, environment, checkpoint, tmp_path):
    weights = checkpoint("depformer_tiny") / "model.safetensors"
    hub.files["nvidia/personaplex-7b-v1/model.safetensors"], hub.token = weights.read_bytes(), "accepted"
    arguments = "export", "--model=personaplex", "--heads=2", f"--out={tmp_path / 'repository'}"

    refusal = python(WITH_KEPT_GRAPHS, environment, *arguments).stderr
    assert "It is gated. Accept its licence at https://huggingface.co/nvidia/personaplex-7b-v1" in refusal
    assert "HF_TOKEN" in refusal and "Traceback" not in refusal

    result = python(WITH_KEPT_GRAPHS, environment | {"HF_TOKEN": "accepted"}, *arguments)
    assert result.returncode == 0, result.stderr
    assert list(hub.sent) == ["nvidia/personaplex-7b-v1/model.safetensors"]
    case = recordings("depformer_tiny")["none"]
    assert_matches(Direct(tmp_path / "repository").run([row_of(case)])[0], case)


def test_the_qwen_model_is_downloaded_when_asked_for(hub, environment):
    files = {name: name.encode() for name in QWEN_FILES}
    hub.files |= {f"IndexTeam/IndexTTS-2.5/qwen0.6bemo4-merge/{name}": data for name, data in files.items()}
    assert located(python(QWEN, environment)) == files


def test_version_2_is_downloaded_once_and_then_needs_no_hub(hub, environment, checkpoint):
    expected = originals(checkpoint("tiny-2.0"))
    assert located(python(LOCATE, environment, "2.0")) == expected
    hub.sent.clear()
    assert located(python(LOCATE, environment, "2.0")) == expected
    assert hub.sent == {}
    hub.stop()
    assert located(python(LOCATE, environment, "2.0")) == expected


def test_a_directory_without_the_other_projects_files_gets_only_those(hub, environment, checkpoint_copy):
    directory = checkpoint_copy("tiny-2.5")
    expected = originals(directory)
    shutil.rmtree(directory / "hf_cache")

    result = python(LOCATE, environment, directory)

    assert located(result) == expected
    assert "using model.safetensors of facebook/w2v-bert-2.0" in result.stdout
    assert len(hub.sent) == 5


def test_a_mirror_that_ignores_ranges_still_gives_the_whole_file(hub, environment):
    hub.cut = GPT
    assert python(FETCH, environment).returncode
    hub.cut, hub.honours_ranges = None, False
    assert Path(python(FETCH, environment).stdout.strip()).read_bytes() == hub.files[GPT]


def test_a_garbled_file_is_not_cached(hub, environment):
    hub.garbled = GPT
    assert "the file arrived damaged" in python(FETCH, environment).stderr
    hub.garbled = None
    assert Path(python(FETCH, environment).stdout.strip()).read_bytes() == hub.files[GPT]


@pytest.mark.parametrize("trouble", ["down", "refuses", "offline"])
def test_no_hub_gives_a_short_message_and_no_repository(hub, environment, tmp_path, trouble):
    hub.files.clear()
    if trouble == "down":
        hub.stop()
    environment["HF_HUB_OFFLINE"] = str(int(trouble == "offline"))

    result = run("export", "--out", tmp_path / "repository", env=environment)

    assert result.returncode == 1 and not (tmp_path / "repository").exists()
    assert "--checkpoint" in result.stderr and "make demo" in result.stderr
    assert len(result.stderr.splitlines()) == 3
