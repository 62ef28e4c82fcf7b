"""The compose file, the entry script and the image's check, without a container."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from indextts_client import Client
from indextts_runtime.server.installation import install_into
from indextts_runtime.settings import Settings
from testkit.paths import CHECKOUT
from testkit.servers import Server, wait_for

DOCKER = CHECKOUT / "docker"
ENTRYPOINT = DOCKER / "entrypoint.sh"
PATH = f"{Path(sys.executable).parent}:{os.environ['PATH']}"


@pytest.fixture(scope="module")
def compose():
    for command in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(command[0]) and subprocess.run(
            [*command, "config", "--help"], capture_output=True
        ).stdout.count(b"--format"):
            break
    else:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Docker Compose is not installed")

    def services(folder, *options, **variables):
        environment = {"PATH": os.environ["PATH"], "HOME": os.environ["HOME"], **variables}
        result = subprocess.run(
            [*command, *options, "config", "--format=json"],
            cwd=folder,
            env=environment,
            capture_output=True,
            check=True,
        )
        return json.loads(result.stdout)["services"]

    return services


@pytest.fixture
def arguments_of(tmp_path):
    """Runs the entry script with a command line that only prints what it was given."""
    for name in ("indextts-triton", "nvidia-cuda-mps-control", "python3"):
        (tmp_path / name).write_text(
            f'#!/bin/sh\nprintf "%s\\n" {name} "$@" "pipes=$CUDA_MPS_PIPE_DIRECTORY"\n'
            f'[ "$BROKEN" != {name} ]\n'
        )
        (tmp_path / name).chmod(0o755)

    def run(service):
        environment = service["environment"] | {"PATH": f"{tmp_path}:{PATH}", "TMPDIR": str(tmp_path)}
        environment["INDEXTTS_DATA"] = str(tmp_path)
        result = subprocess.run(
            [ENTRYPOINT, *service["command"]], env=environment, capture_output=True, check=True
        )
        return result.stdout.decode().replace(str(tmp_path), "/data").splitlines()

    return run


@pytest.mark.parametrize("folder", [DOCKER, DOCKER.parent], ids=["docker", "top"])
def test_compose_exports_and_then_serves(compose, folder):
    assert set(compose(folder)) == {"export", "triton"}
    services = compose(folder, "--profile=cpu")
    for suffix in ("", "-cpu"):
        triton = services[f"triton{suffix}"]
        assert triton["depends_on"][f"export{suffix}"]["condition"] == "service_completed_successfully"
        assert [(port["host_ip"], port["target"]) for port in triton["ports"]] == [
            ("127.0.0.1", port) for port in (8000, 8001, 8002, 8080)
        ]
        minutes, seconds = re.fullmatch(r"(?:(\d+)m)?(\d+)s", triton["stop_grace_period"]).groups("0")
        assert 60 * int(minutes) + int(seconds) > Settings.drain_seconds + 5
        assert Path(triton["build"]["context"], triton["build"]["dockerfile"]) == DOCKER / "Dockerfile"
        export = services[
            f"export{suffix}"
        ]  # It checks its engine on the card, and the server may run it again.
        assert ("deploy" in triton) == (not suffix) and export.get("deploy") == triton.get("deploy")
        assert export["volumes"] == triton["volumes"]
        assert export["environment"].get("INDEXTTS_ENGINE", "auto") == "auto"


def test_compose_settings_reach_the_commands(compose, arguments_of):
    services = compose(
        DOCKER,
        "--profile=cpu",
        CHECKPOINT="/my models",
        ENGINE="torch",
        MPS="1",
        EMOTION_TEXT="1",
        API_KEY="k",
        REVISION="main funasr/campplus=v2",
    )

    assert " ".join(arguments_of(services["export"])).endswith(
        "export --out /data/repository --skip-if-current --refresh-parts --engine torch "
        "--precision float16 "
        "--preset exact --device cuda --emotion-text --revision=main --revision=funasr/campplus=v2 "
        "--checkpoint /checkpoint pipes="
    )
    assert services["export"]["volumes"][1]["source"] == "/my models"
    assert (
        arguments_of(services["export-cpu"])[3]
        == arguments_of(services["triton-cpu"])[3]
        == "/data/repository-cpu"
    )
    serve = arguments_of(services["triton"])
    assert "--health-port 8003 --voices-dir /data/voices --gateway" in " ".join(serve)
    assert [services[name]["environment"]["INDEXTTS_API_KEY"] for name in ("triton", "triton-cpu")] == [
        "k"
    ] * 2
    assert arguments_of({"environment": {}, "command": ["gateway"]})[1:4] == ["gateway", "--host", "0.0.0.0"]
    assert serve[:2] == ["nvidia-cuda-mps-control", "-d"] and serve[2] == serve[-1] == "pipes=/data/mps-pipes"


def test_a_fine_tune_is_named_in_its_folder_or_on_the_hub(compose, arguments_of, tmp_path):
    names = {"GPT": "my gpt.pth", "TOKENIZER": "me/vi", "ADAPTER": ".:me/b", "ADAPTER_STRENGTH": "1 0.5"}
    service = compose(DOCKER, FINE_TUNE="/my tune", LANGUAGES="vi,en", **names)["export"]
    mount = service["volumes"][2]
    assert (mount["source"], mount["target"]) == ("/my tune", service["environment"]["INDEXTTS_FINE_TUNE"])
    service["environment"]["INDEXTTS_FINE_TUNE"] = str(tmp_path)
    (tmp_path / "my gpt.pth").touch()
    assert arguments_of(service)[-8:-1] == [
        *("--gpt=/data/my gpt.pth", "--tokenizer=me/vi", "--adapter-strength=1", "--adapter-strength=0.5"),
        *("--languages=vi,en", "--adapter=/data/.", "--adapter=me/b"),
    ]


@pytest.mark.parametrize("broken", ["", "nvidia-cuda-mps-control", "python3"])
def test_mps_is_on_unless_its_daemon_or_its_first_client_fails(compose, arguments_of, broken):
    service = compose(DOCKER)["triton"]
    service["environment"]["BROKEN"] = broken
    lines = arguments_of(service)
    assert "serve" in lines and lines[-1] == ("pipes=" if broken else "pipes=/data/mps-pipes")
    assert lines.count("nvidia-cuda-mps-control") == (2 if broken == "python3" else 1)
    service["environment"]["INDEXTTS_MPS"] = "1"
    if broken:
        with pytest.raises(subprocess.CalledProcessError):
            arguments_of(service)
    service["environment"]["INDEXTTS_MPS"] = "0"
    assert arguments_of(service)[0] == "indextts-triton"


@pytest.mark.slow
def test_the_entry_script_skips_a_current_export_and_serves_it_on_an_installed_triton(
    exported, checkpoint, tmp_path
):
    shutil.copytree(exported("pocket"), tmp_path / "data" / "repository")
    # The wheel's Triton, laid out as the image's is.
    wheel = install_into(tmp_path / "tritonserver", "")
    (tmp_path / "tritonserver" / "bin").symlink_to(wheel.executable.parent)
    environment = os.environ | {
        "PATH": PATH,
        "LD_LIBRARY_PATH": wheel.environment["LD_LIBRARY_PATH"],
        "INDEXTTS_TRITON_HOME": str(tmp_path / "tritonserver"),
        "INDEXTTS_DATA": str(tmp_path / "data"),
        "INDEXTTS_HOST": "127.0.0.1",
        "INDEXTTS_CHECKPOINT": str(checkpoint("pocket")),
        "INDEXTTS_ENGINE": "onnxruntime",
        "INDEXTTS_PRECISION": "float32",
        "INDEXTTS_DEVICE": "cpu",
    }

    assert b"is up to date" in subprocess.check_output([ENTRYPOINT, "export"], env=environment)
    with Server(None, command=[ENTRYPOINT], env=environment) as running:
        assert [running.probe(path) for path in ("/live", "/ready", "/other")] == [200, 200, 404]
        assert running.speak("Hello.", diffusion_steps=1).audio.any()
        running.process.terminate()
        assert running.process.wait(30) == 0


@pytest.mark.parametrize(
    ("has_indextts", "state", "gateway", "is_healthy"),
    [
        (True, "ready", "200", True),
        (True, "overloaded", "503", True),
        (True, "restarting", "503", False),
        (True, "ready", "dead", False),
        (False, "ready", "dead", True),
    ],
)
def test_the_health_check_covers_the_server_and_its_gateway_and_lets_them_be_busy(
    compose, tmp_path, has_indextts, state, gateway, is_healthy
):
    service = compose(DOCKER, "--profile=cpu")["triton-cpu"]
    answers = f"*8003/ready*) echo {state};; dead*) exit 7;; 503*--fail*) exit 22"
    (tmp_path / "curl").write_text(f'#!/bin/sh\ncase "{gateway} $*" in {answers}; esac\n')
    (tmp_path / "curl").chmod(0o755)
    (tmp_path / "repository-cpu").mkdir()
    if has_indextts:
        (tmp_path / "repository-cpu/manifest.json").touch()
    environment = service["environment"] | {"PATH": f"{tmp_path}:{PATH}", "INDEXTTS_DATA": str(tmp_path)}
    kind, script = service["healthcheck"]["test"]

    assert kind == "CMD-SHELL"
    assert (
        subprocess.run(script.replace("$$", "$"), shell=True, env=environment).returncode == 0
    ) == is_healthy


def test_make_and_the_image_install_one_version_of_tensorrt(tmp_path):
    extras = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    (version,) = [each.removeprefix("tensorrt==") for each in extras["gpu"] if each.startswith("tensorrt")]
    # This Python makes no environment, and its pip only prints.
    (tmp_path / "bin").mkdir()
    for name, script in {"python3": "true", "pip": 'echo "$@"'}.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    command = [DOCKER / "install.sh", "dependencies", CHECKOUT, tmp_path]
    installed = subprocess.check_output(command, env={"PATH": f"{tmp_path}/bin:{os.defpath}"}, text=True)
    assert f"tensorrt-cu13-bindings=={version}" in installed.split()
    assert f"TensorRT {version}." in (DOCKER / "Dockerfile").read_text()


def test_a_volume_that_cannot_be_written_is_named_before_any_download():
    environment = {"PATH": os.defpath, "INDEXTTS_DATA": "/proc/data"}
    result = subprocess.run([ENTRYPOINT, "export"], env=environment, capture_output=True, text=True)
    assert result.returncode == 1 and "cannot write to /proc/data" in result.stderr


@pytest.mark.heavy
def test_the_images_check_passes_here_and_finds_a_numpy_that_hides_ours(tmp_path):
    command = [sys.executable, DOCKER / "check_image.py", CHECKOUT / "constraints.txt"]
    assert b"imports the runtime" in subprocess.check_output(command)

    (tmp_path / "numpy-2.3.0.dist-info").mkdir()
    (tmp_path / "numpy-2.3.0.dist-info/METADATA").write_text("Name: numpy\nVersion: 2.3.0\n")
    result = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True
    )
    assert result.returncode == 1 and f"numpy is 2.3.0 in {tmp_path}" in result.stderr


def test_the_monitoring_profile_mounts_its_files(compose):
    services = compose(DOCKER.parent, "--profile=monitoring")
    mounted = {
        Path(volume["source"]) for name in ("prometheus", "grafana") for volume in services[name]["volumes"]
    }
    assert mounted == set((DOCKER / "monitoring").iterdir())
    assert [port["host_ip"] for port in services["grafana"]["ports"]] == ["127.0.0.1"]


def test_the_server_has_every_metric_that_the_dashboard_and_the_docs_name(server, gateway):
    running = server("tiny-2.5")
    with Client(running.grpc) as client:
        client.read("Hello.")
    gateway.speak(stream=True)
    wait_for(lambda: running.metric("indextts_engine_seconds_total", model="s2mel") > 0)
    page = running.fetch("GET", "/metrics", address=running.metrics)[1].decode()
    page += gateway.http.get("/metrics").text
    served = set(re.findall(r"^indextts_\w+", page, re.MULTILINE))
    assert set(re.findall(r"indextts_\w+", (DOCKER / "monitoring/dashboard.json").read_text())) <= served
    documented = re.findall(
        r"^\| `(indextts_\w+)`", (DOCKER.parent / "docs/operate/monitoring.md").read_text(), re.MULTILINE
    )
    assert set(documented) == set(re.findall(r"^# TYPE (indextts_\w+)", page, re.MULTILINE))
