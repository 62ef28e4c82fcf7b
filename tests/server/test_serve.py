"""The supervisor, with the real `tritonserver` under it."""

import os
import shutil
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
from tritonclient.utils import InferenceServerException

from indextts_runtime.errors import SetupError
from indextts_runtime.server.installation import find_libpython
from testkit.conformance.kit import KIT, clip
from testkit.gateways import ENDLESS, LONG_TEXT
from testkit.servers import COMMAND, FREE_PORTS, Server, run, wait_for

MODELS = 10  # Each Python model is a process.


def shared_memory(process):
    return list(Path("/dev/shm").glob(f"*indextts_{process.pid}_*"))


def family(process):
    return psutil.Process(process.pid).children(recursive=True)


def assert_nothing_left(process, children, scratch):
    assert [child for child in children if child.is_running()] == []
    assert shared_memory(process) == []
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_a_signal_under_load_leaves_nothing_behind(exported, tmp_path, stop):
    with (
        Server(exported("tiny-2.5"), env=os.environ | {"TMPDIR": str(tmp_path)}) as running,
        ThreadPoolExecutor() as pool,
    ):
        children = family(running.process)
        mapped = {area.path for child in children for area in child.memory_maps() if "/dev/shm/" in area.path}
        assert mapped == set(map(str, shared_memory(running.process)))
        assert len(children) > MODELS and len(shared_memory(running.process)) >= MODELS
        warm_up = running.calls("s2mel")
        long = pool.submit(running.speak, LONG_TEXT * 10, max_mel_tokens=9, **ENDLESS)
        wait_for(lambda: running.calls("s2mel") >= warm_up + 2)

        running.process.send_signal(stop)
        time.sleep(0.1)
        running.process.send_signal(stop)

        assert running.process.wait(30) == 0
        assert isinstance(long.exception(30), InferenceServerException)
    assert_nothing_left(running.process, children, tmp_path)


def test_a_graph_that_computes_the_wrong_thing_is_not_served(exported, tmp_path):
    repository = shutil.copytree(exported("tiny-2.5"), tmp_path / "repository")
    (repository / "checked-on.txt").write_text("Another card, another version\n")
    weights = repository / "s2mel/1/flow_step.onnx.data"
    (np.fromfile(weights, np.float32) * np.float32(1.01)).tofile(weights)

    result = run("serve", "--repository", repository, *FREE_PORTS)

    assert result.returncode == 1 and "Ready" not in result.stdout
    assert "graph 'flow_step' gives wrong results on" in result.stderr and "Traceback" not in result.stderr


def test_a_signal_while_loading_leaves_nothing_behind(exported, tmp_path):
    command = [*COMMAND, "serve", f"--repository={exported('tiny-2.5')}", *FREE_PORTS]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, env=os.environ | {"TMPDIR": str(tmp_path)}
    ) as process:
        while len(children := family(process)) < 3:
            time.sleep(0.01)
        process.terminate()
        assert b"Ready" not in process.communicate(timeout=30)[0]
    assert_nothing_left(process, children, tmp_path)


@pytest.mark.slow
def test_a_restart_that_fails_is_a_failure_and_is_cleaned_up(exported, tmp_path):
    repository, scratch = shutil.copytree(exported("tiny-2.5"), tmp_path / "repository"), tmp_path / "scratch"
    scratch.mkdir()
    with Server(repository, env=os.environ | {"TMPDIR": str(scratch)}) as running:
        children = family(running.process)
        (repository / "manifest.json").unlink()
        psutil.Process(running.process.pid).children()[0].kill()
        assert running.process.wait(60) == 1
    assert_nothing_left(running.process, children, scratch)


def test_the_server_listens_on_loopback_is_warm_and_has_no_torch(server):
    running = server("tiny-2.0")
    processes = [psutil.Process(running.process.pid), *family(running.process)]

    listening = [c.laddr.ip for p in processes for c in p.net_connections() if c.status == psutil.CONN_LISTEN]
    assert len(listening) == 4 and {ip.removeprefix("::ffff:") for ip in listening} == {"127.0.0.1"}
    libraries = {Path(area.path).name for process in processes for area in process.memory_maps()}
    assert any("onnxruntime" in name for name in libraries)
    assert not any("torch" in name for name in libraries)
    encoded = running.calls("conditioning_encoders")
    running.speak("Hello.", max_mel_tokens=2, diffusion_steps=1)
    assert running.calls("conditioning_encoders") == encoded > 0


@pytest.mark.slow
def test_a_moved_repository_serves_another_default_voice(exported, server, tmp_path):
    moved = shutil.copytree(exported("tiny-2.5"), tmp_path / "my voices (新) $HOME" / "repository")
    voice = shutil.copy(KIT / "audio" / "voice_b.wav", moved.parent / "声音.wav")
    request = {"text": "Hello.", "seed": 1, "max_mel_tokens": 9, "diffusion_steps": 1}

    with Server("repository", f"--default-voice={voice}", cwd=moved.parent) as running:
        speech = running.speak(**request)

    expected = server("tiny-2.5").speak(ref_audio=clip("voice_b"), **request)
    np.testing.assert_array_equal(speech.audio, expected.audio)


@pytest.mark.parametrize("port", ["http", "grpc", "metrics", "health"])
def test_a_busy_port_is_explained(exported, command, port):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        number = holder.getsockname()[1]
        result = command(
            "serve", "--repository", exported("tiny-2.5"), *FREE_PORTS, f"--{port}-port={number}"
        )
    assert result.returncode == 1
    assert (
        f"port {number} on 127.0.0.1 is already in use" in result.stderr and f"--{port}-port" in result.stderr
    )


def test_a_missing_libpython_is_explained(tmp_path):
    with pytest.raises(SetupError, match=r"(?s)needs libpython3\.\d+\.so\.1\.0.*apt install libpython3"):
        find_libpython([tmp_path])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--repository=nowhere"], "nowhere is not an exported repository"),
        (["--kv-cache-mb=1"], "--kv-cache-mb must be at least 5"),
        (["--device=gpu"], "--device must be cpu, cuda or cuda:N"),
        (["--device=cuda:63"], "a GPU was asked for and cannot be used"),
        (["--triton-home=/"], "must hold bin/tritonserver"),
        (["--threads=-1"], "--threads must be at least 0"),
        ([f"--default-voice={__file__}"], "test_serve.py cannot be decoded"),
        ([f"--glossary={__file__}"], "the glossary"),
        ([f"--voices-dir={__file__}"], "must be a folder"),
        (["--http-port=70000"], "--http-port 70000"),
    ],
)
def test_a_bad_option_is_explained(exported, options, message):
    result = run("serve", "--repository", exported("tiny-2.5"), *FREE_PORTS, *options)
    assert result.returncode == 1
    assert message in result.stderr and "Traceback" not in result.stderr
