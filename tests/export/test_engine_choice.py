"""Export goes on to the next engine when one fails, says why, and remembers it."""

import os
import shutil
import subprocess
import sys
import wave
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from indextts_export import engine_choice, target_choice
from indextts_export.engine_choice import PartExport, export_first_that_works, export_named
from indextts_export.errors import ExportError, GraphError
from indextts_export.graphs.target import Target
from indextts_export.target_choice import candidate_targets
from indextts_runtime.engines.selection import ENGINES
from indextts_runtime.errors import EngineError, SetupError
from testkit.paths import CHECKOUT
from testkit.servers import FREE_PORTS, Server, run
from tests.support.faulty_python import with_fault

ON_A_CPU = [Target("onnxruntime"), Target("torch")]
ENTRYPOINT = CHECKOUT / "docker/entrypoint.sh"
# ONNX Runtime then opens no graph, as a library does that cannot build one.
BROKEN_ENGINE = "indextts_runtime.engines.onnx_cpu", "OnnxCpu.open = lambda *_: 1 / 0"
# Tracing would take minutes. So ONNX Runtime's export fails at once, and torch's is a copy of a shared one.
WITHOUT_TRACING = """
def write_repository(source, root, target):
    announce("IndexTTS", target)
    if target.engine == "onnxruntime":
        cpu_device(target).open(None, None)
    shutil.copytree({shared!r}, root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("checked-on.txt"))
"""


@pytest.fixture
def card(monkeypatch):
    """Gives a double of a GPU on which every engine is installed."""
    properties = SimpleNamespace(name="Double", major=9, minor=0, total_memory=80 << 30)
    monkeypatch.setattr(target_choice, "why_no_gpu", lambda: "")
    monkeypatch.setattr(target_choice, "installed_engines", ENGINES.get)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: properties)
    return properties


def titles(*options):
    return [" ".join([x.engine, x.precision, x.device]) for x in candidate_targets(*options)]


def test_on_a_gpu_torch_comes_first_and_every_engine_has_float16(card):
    on_the_gpu = ["torch float16 cuda", "tensorrt float16 cuda", "onnxruntime float16 cuda"]
    on_the_cpu = ["onnxruntime float32 cpu", "torch float32 cpu"]
    assert titles("auto", "auto", "auto") == on_the_gpu + on_the_cpu
    assert titles("auto", "auto", "cuda") == on_the_gpu and titles("auto", "auto", "cpu") == on_the_cpu
    assert [titles(engine, "auto", "auto")[0] for engine in ENGINES["cuda"]] == on_the_gpu
    assert titles("torch", "float32", "auto") == ["torch float32 cuda"]
    assert titles("auto", "auto", "auto", "int8") == [on_the_gpu[0], on_the_cpu[0]]
    card.total_memory = 4 << 30
    assert titles("auto", "auto", "auto") == on_the_cpu


@pytest.fixture
def trial(monkeypatch, tmp_path):
    """Gives a part whose export and check fail as the test says, for each engine."""
    seen = SimpleNamespace(exported=[], export_errors={}, check_errors={}, out=tmp_path / "repository")

    def export(destination, target, skip_if_current):
        seen.exported.append(target.engine)
        if error := seen.export_errors.get(target.engine):
            raise error

    def check(destination, settings, fingerprints):
        if error := seen.check_errors.get(fingerprints[0]):
            raise error

    monkeypatch.setattr(engine_choice, "preflight", check)
    seen.parts = [PartExport(lambda target: target.engine, export)]
    seen.run = lambda: export_first_that_works(seen.parts, seen.out, ON_A_CPU, True)
    return seen


@pytest.mark.parametrize(
    ("when", "error"),
    [
        ("export", GraphError("it differs")),
        ("export", KeyError("it differs")),
        ("check", EngineError("it differs")),
    ],
)
def test_a_failed_engine_is_passed_over_until_it_is_named(trial, capsys, when, error):
    getattr(trial, f"{when}_errors")["onnxruntime"] = error
    for _ in range(2):
        trial.run()
        warning = capsys.readouterr().err.splitlines()[-1]
        assert warning.startswith("warning: onnxruntime in float32 on the CPU") and "it differs" in warning
    assert trial.exported == ["onnxruntime", "torch", "torch"]

    getattr(trial, f"{when}_errors").clear()
    export_named(trial.parts, trial.out, ON_A_CPU[0], False)
    trial.run()
    assert trial.exported[3:] == ["onnxruntime"] * 2 and not list(trial.out.parent.iterdir())


def test_a_container_that_restarts_does_not_repeat_a_named_engines_failed_export(trial):
    trial.export_errors["torch"] = KeyError("an operator")
    for _ in range(2):
        with pytest.raises(GraphError, match="an operator"):
            export_named(trial.parts, trial.out, ON_A_CPU[1], skip_if_current=True)
    assert trial.exported == ["torch"]


def test_when_all_have_failed_none_is_built_again(trial):
    trial.check_errors = dict.fromkeys(["onnxruntime", "torch"], EngineError("wrong"))
    for _ in range(2):
        with pytest.raises(
            ExportError, match=r"every engine has failed.*delete .*repository\.failures\.json"
        ):
            trial.run()
    assert trial.exported == ["onnxruntime", "torch"]


@pytest.mark.parametrize("error", [ExportError("gpt.pth is damaged"), OSError("No space left on device")])
def test_a_bad_checkpoint_or_a_full_disk_is_no_engines_fault(trial, error):
    trial.export_errors["onnxruntime"] = error
    with pytest.raises(type(error)):
        trial.run()
    assert trial.exported == ["onnxruntime"] and not list(trial.out.parent.iterdir())


def test_a_gpu_that_is_absent_or_busy_leaves_the_check_to_serve(trial, capsys):
    trial.check_errors["onnxruntime"] = SetupError("there is no GPU 0")
    trial.run()
    assert trial.exported == ["onnxruntime"] and not list(trial.out.parent.iterdir())
    assert "`serve` will check it: there is no GPU 0" in capsys.readouterr().out


def test_an_engine_that_was_named_stops_and_names_the_others(command, checkpoint, monkeypatch):
    def fail(*arguments):
        raise GraphError("graph 'gpt' differs")

    monkeypatch.setattr("indextts_export.repository.indextts.export", fail)
    result = command("export", "--engine=tensorrt", "--checkpoint", checkpoint("tiny-2.5"), "--out=out")
    assert (
        result.returncode == 1 and "differs\nExport again with --engine torch or onnxruntime" in result.stderr
    )


def crash(destination, target, skip_if_current):
    if target.engine == "torch":
        os.abort()
    destination.write_text(target.engine)


@pytest.mark.heavy
def test_an_export_for_a_gpu_that_crashes_ends_only_its_own_process(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(engine_choice, "preflight", lambda *_: None)
    on_a_gpu = [Target(engine, "float16", "cuda") for engine in ENGINES["cuda"]]
    export_first_that_works([PartExport(repr, crash)], tmp_path / "out", on_a_gpu, False)
    assert (tmp_path / "out").read_text() == "tensorrt" and "the export crashed" in capsys.readouterr().err


def with_broken_onnx_runtime(folder, torch_export):
    code = WITHOUT_TRACING.format(shared=str(torch_export))
    with_fault(folder, "indextts_export.repository.indextts", code)
    return with_fault(folder, *BROKEN_ENGINE)


@pytest.mark.slow
def test_make_speak_reaches_audio_on_the_next_engine(exported, checkpoint, tmp_path):
    settings = [f"VENV={sys.prefix}", "INSTALL=true", "DEVICE=cpu", f"CHECKPOINT={checkpoint('pocket')}"]
    places = [f"REPOSITORY={tmp_path}/repository", f"OUT={tmp_path}/out.wav", "TEXT=Hello."]
    settings += ["PRECISION=float16", "PRESET=fastest"]
    environment = with_broken_onnx_runtime(tmp_path, exported("pocket", "torch", "float16", "fastest"))

    def make(*words):
        command = ["make", "-sC", CHECKOUT, *words, *settings, *places]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    first = make("speak")
    assert first.returncode == 0, first.stderr
    assert "onnxruntime in float16 on the CPU cannot be used: the export failed with ZeroDiv" in first.stderr
    assert "Exporting IndexTTS for torch" in first.stdout
    with wave.open(str(tmp_path / "out.wav")) as audio:
        assert audio.getnframes() > 0

    second = make("export")
    assert "failed before" in second.stderr and "is up to date" in second.stdout
    assert "Exporting" not in second.stdout


@pytest.mark.slow
def test_the_entry_script_reaches_audio_on_the_next_engine_at_a_restart(exported, checkpoint, tmp_path):
    """The engine works at export, and fails when the server starts under other conditions."""
    repository = shutil.copytree(exported("tiny-2.0"), tmp_path / "data/repository")
    settings = {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "INDEXTTS_DATA": str(tmp_path / "data"),
        "INDEXTTS_HOST": "127.0.0.1",
        "INDEXTTS_CHECKPOINT": str(checkpoint("tiny-2.0")),
        "INDEXTTS_DEVICE": "cpu",
    }
    assert b"is up to date" in subprocess.check_output([ENTRYPOINT, "export"], env=os.environ | settings)
    (repository / "checked-on.txt").unlink()
    environment = with_broken_onnx_runtime(tmp_path, exported("tiny-2.0", "torch")) | settings

    failed = subprocess.run(
        [ENTRYPOINT, "serve", *FREE_PORTS], env=environment, capture_output=True, text=True
    )
    assert failed.returncode == 1 and "ZeroDivisionError" in failed.stderr
    assert "Export again with --engine torch" in failed.stderr
    # With no export between, as with a named engine, the next start refuses at once.
    again = run("serve", "--repository", repository, *FREE_PORTS, env=environment)
    assert "as an earlier start found" in again.stderr and "First start" not in again.stdout

    with Server(None, command=[ENTRYPOINT], env=environment) as running:
        assert len(running.speak("Hi.", max_mel_tokens=5).audio) > 0
    assert '"engine": "torch"' in (repository / "manifest.json").read_text()
