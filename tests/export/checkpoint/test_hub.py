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
from indextts_export.checkpoint.revisions import PINS, Revisions
from indextts_export.errors import ExportError
from indextts_runtime.repository.parts import Repository
from testkit.conformance.companions import Direct, assert_matches, row_of
from testkit.conformance.kit import load_cases, recordings
from testkit.conformance.stages import Stages
from testkit.paths import CHECKOUT
from testkit.servers import run
from tests.support.stand_in_hub import StandInHub
from tests.support.tiers import slow

GPT = "IndexTeam/IndexTTS-2.5/gpt.pth"
FETCH = """
from indextts_export.checkpoint.hub import Downloader
print(Downloader().fetch("IndexTeam/IndexTTS-2.5", "gpt.pth"))
"""
# The command line, spared the minutes of tracing graphs that other tests have traced.
WITH_KEPT_GRAPHS = f"""
import sys
sys.path.append({str(CHECKOUT)!r})
import indextts_cli.main
from testkit import exports
exports.keeping_traces().start()
indextts_cli.main.main()
"""
LICENSES = """
import pathlib, sys
from indextts_export.checkpoint import locate
from indextts_export.repository.licenses import write_licenses
files = locate.from_hub("2.0")
write_licenses(files, files.published_at, pathlib.Path(sys.argv[1]))
"""
QWEN = """
import json
from indextts_export.checkpoint import locate
print(json.dumps(locate.from_hub("2.5", with_qwen=True).qwen, default=str))
"""
FINE_TUNE = """
import json, pathlib
from indextts_export.errors import ExportError
from indextts_export.parts import find_part
from indextts_runtime.manifest.fine_tune import FineTune

def find(options):
    part = find_part(None, None, [], pathlib.Path("absent"), lambda *_: None, fine_tune=options)
    return part.export.args[0]

files = find(FineTune(gpt="me/vi", tokenizer="me/vi/text/bpe.model@v1", adapters=["me/vi/voices/anna"]))
assert find(files.fine_tune) == files
print(json.dumps([files.version, files.fine_tune.arguments, [path.name for path in files.overlays]]))
try:
    find(FineTune(gpt="me/absent"))
except ExportError as error:
    print(error)
"""
LOCATE = """
import json, pathlib, sys
from indextts_export.checkpoint import locate
source = sys.argv[1]
if source in locate.MODELS:
    files = locate.from_hub(source, revisions=sys.argv[2:])
else:
    files = locate.from_directory(pathlib.Path(source))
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
    resumed = python(WITH_KEPT_GRAPHS, environment, "export", "--engine=onnxruntime", "--out", out)

    assert resumed.returncode == 0, resumed.stderr
    assert "gpt.pth: 100%" in resumed.stderr
    assert hub.sent == {name: len(hub.files[name]) for name in hub.sent}, "a byte was sent twice"
    assert len(hub.sent) == 13 and not any("MaskGCT" in name or "IndexTTS-2/" in name for name in hub.sent)
    assert hub.asked <= set(PINS.items())
    assert Stages(Repository.open(out)).faults(load_cases("tiny-2.5")["plain"], alone=False)[1] == {}


def test_a_fine_tune_is_found_by_its_name_and_chooses_its_base(hub, environment):
    own = {"vi_step9.pth": "gpt.pth", "text/bpe.model": "bpe.model"}
    hub.files |= {f"me/vi/{name}": hub.files[f"IndexTeam/IndexTTS-2/{same}"] for name, same in own.items()}
    hub.files["me/vi/config.yaml"] = b"languages: [vi]"
    for name in ("adapter_config.json", "adapter_model.safetensors", "optimizer.pt"):
        hub.files[f"me/vi/voices/anna/{name}"] = b"{}"

    online = python(FINE_TUNE, environment)
    offline = python(FINE_TUNE, environment | {"HF_HUB_OFFLINE": "1"})

    for result in (online, offline):
        assert result.returncode == 0, result.stderr
        *_, found, refusal = result.stdout.splitlines()
        files = ["gpt=me/vi/vi_step9.pth", "tokenizer=me/vi/text/bpe.model"]
        files += ["adapter=me/vi/voices/anna/adapter_model.safetensors"]
        assert json.loads(found) == [
            "2.0",
            [*(f"--{file}@{hub.main}" for file in files), "--languages=vi"],
            ["vi_step9.pth", "adapter_model.safetensors", "adapter_config.json"],
        ]
        assert refusal.startswith("--gpt me/absent is not on this machine, and the list of files")
    assert ("me/vi", "v1") in hub.asked and not any("optimizer" in name or "2.5" in name for name in hub.sent)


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


def test_an_export_carries_the_licences_of_its_weights_also_with_no_hub_later(hub, environment, tmp_path):
    licences = {
        "IndexTeam/IndexTTS-2/LICENSE.txt": b"The agreement.\r\n",
        "IndexTeam/IndexTTS-2/LICENSE_ZH.txt": "协议".encode(),
        "nvidia/bigvgan_v2_22khz_80band_256x/LICENSE": b"The vocoder's terms.",
    }
    hub.files |= licences
    for offline in "01":
        result = python(LICENSES, environment | {"HF_HUB_OFFLINE": offline}, tmp_path)
        assert result.returncode == 0, result.stderr
        written = (tmp_path / "LICENSE-WEIGHTS.txt").read_bytes()
        assert [written.count(text) for text in licences.values()] == [1, 1, 1]
        assert b"https://huggingface.co/amphion/MaskGCT" in written and hub.asked <= set(PINS.items())


def test_the_qwen_model_is_downloaded_when_asked_for(hub, environment):
    files = {name: name.encode() for name in QWEN_FILES}
    hub.files |= {f"IndexTeam/IndexTTS-2.5/qwen0.6bemo4-merge/{name}": data for name, data in files.items()}
    assert located(python(QWEN, environment)) == files


def test_version_2_is_downloaded_once_and_then_needs_no_hub(hub, environment, checkpoint):
    expected = originals(checkpoint("tiny-2.0"))
    assert located(python(LOCATE, environment, "2.0")) == expected
    assert len(hub.asked) == 5 and hub.asked <= set(PINS.items())
    hub.asked.clear()
    assert located(python(LOCATE, environment, "2.0")) == expected
    assert hub.asked == set(), "a push to the hub could change the files"


@pytest.mark.slow
def test_a_pin_that_is_gone_says_how_to_go_on_and_main_is_then_used_with_no_hub(hub, environment, checkpoint):
    expected, hub.has_other_commits = originals(checkpoint("tiny-2.5")), False
    refusal = python(LOCATE, environment, "2.5").stderr
    assert f"at revision {PINS['IndexTeam/IndexTTS-2.5']}" in refusal and "--revision main" in refusal

    assert located(python(LOCATE, environment, "2.5", "main")) == expected
    hub.files[GPT], hub.main = b"newer", "d" * 40
    assert located(python(LOCATE, environment, "2.5", "main")) == expected | {"gpt": b"newer"}
    hub.stop()
    # The first release also followed main, so this is what its users have in their caches.
    offline = python(LOCATE, environment, "2.5")
    assert (
        located(offline) == expected | {"gpt": b"newer"}
        and "using the revision that is cached" in offline.stdout
    )


def test_a_revision_is_for_the_model_itself_unless_it_names_a_repository():
    own, other = "IndexTeam/IndexTTS-2", "funasr/campplus"
    assert [Revisions(["v2"], own).of(name) for name in (own, other)] == ["v2", PINS[other]]
    assert [Revisions([f"{other}=v2", "main"], own).of(name) for name in (own, other)] == ["main", "v2"]
    assert not Revisions().may_move("ResembleAI/chatterbox")
    with pytest.raises(ExportError, match="OWNER/NAME=REVISION for one of IndexTeam"):
        Revisions(["campplus=v2"], own)


def test_too_little_disk_is_found_before_any_download(hub, environment, tmp_path):
    script = "import shutil, types; shutil.disk_usage = lambda _: types.SimpleNamespace(free=1000)"
    script += "; import indextts_cli.main; indextts_cli.main.main()"
    result = python(script, environment, "export", "--out", tmp_path / "repository")
    assert result.returncode == 1 and "of disk for" in result.stderr and hub.sent == {}


def test_a_directory_without_the_other_projects_files_gets_only_those(hub, environment, checkpoint_copy):
    directory = checkpoint_copy("tiny-2.5")
    expected = originals(directory)
    shutil.rmtree(directory / "hf_cache")

    result = python(LOCATE, environment, directory)

    assert located(result) == expected
    assert "using model.safetensors of facebook/w2v-bert-2.0" in result.stdout
    assert len(hub.sent) == 5


@pytest.mark.slow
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


@pytest.mark.parametrize("trouble", ["down", slow("refuses"), slow("offline")])
def test_no_hub_gives_a_short_message_and_no_repository(hub, environment, tmp_path, trouble):
    hub.files.clear()
    if trouble == "down":
        hub.stop()
    environment["HF_HUB_OFFLINE"] = str(int(trouble == "offline"))

    result = run("export", "--out", tmp_path / "repository", env=environment)

    assert result.returncode == 1 and not (tmp_path / "repository").exists()
    assert "--checkpoint" in result.stderr and "make demo" in result.stderr
    assert len(result.stderr.splitlines()) == 3
