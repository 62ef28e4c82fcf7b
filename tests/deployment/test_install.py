"""The package as users install it, away from the checkout."""

import re
import subprocess
import sys
import wave
import zipfile

import pytest

from indextts_export import cpu_kernels
from testkit.gateways import Gateway
from testkit.servers import Server


@pytest.fixture(scope="module")
def wheel(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    # The kernels were compiled by the install, so this build needs no compiler. `make check-install` runs it.
    options = ["--wheel", "--no-isolation", "--skip-dependency-check", f"--outdir={folder}"]
    command = [sys.executable, "-m", "build", *options, request.config.rootpath]
    subprocess.run(command, check=True, capture_output=True)
    return next(folder.glob("*.whl"))


@pytest.mark.heavy
def test_the_wheel_carries_every_model_folder(wheel, request):
    folders = request.config.rootpath / "model_repository"
    files = [path for path in folders.rglob("*") if path.is_file() and path.suffix != ".pyc"]
    expected = {f"indextts_export/model_repository/{path.relative_to(folders)}" for path in files}
    assert "indextts_export/model_repository/tts/1/default_voice.wav" in expected
    expected |= {"indextts_gateway/web/index.html", "indextts_client/py.typed"}
    libraries = [path.relative_to(request.config.rootpath / "export") for path in cpu_kernels.libraries()]
    assert len(libraries) == 4
    expected |= set(map(str, libraries))
    assert expected <= set(zipfile.ZipFile(wheel).namelist())


@pytest.mark.install
def test_the_base_install_has_no_torch_and_is_a_whole_client(wheel, server, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path], check=True)
    pip, command, url = tmp_path / "bin/pip", tmp_path / "bin/indextts-triton", server("tiny-2.5").grpc
    subprocess.run([pip, "install", "--quiet", wheel], check=True)
    assert not re.search(
        r"torch|onnx|nvidia", subprocess.check_output([pip, "freeze"], text=True).replace(str(wheel), "")
    )

    subprocess.run(
        [command, "speak", "Hi.", f"--url=http://{server('tiny-2.5').http}", "-o", "a.mp3"],
        cwd=tmp_path,
        check=True,
    )
    assert b"the client alone" in subprocess.check_output([command, "doctor", f"--url={url}"])
    with Gateway(f"--url={url}", command=[command], cwd=tmp_path) as gateway, gateway.socket():
        assert gateway.speak().content[:4] == b"RIFF" and gateway.http.get("/web/page.js").is_success


@pytest.mark.install
@pytest.mark.parametrize(("source", "name"), [("wheel", "tiny-2.5"), ("git", "tiny-2.0")])
def test_export_serve_and_speak_work_from_an_install(request, checkpoint, tmp_path, source, name):
    def call(*command, check=True):
        return subprocess.run(command, cwd=tmp_path, check=check, stderr=subprocess.PIPE, text=True)

    address = (
        request.getfixturevalue("wheel").as_uri()
        if source == "wheel"
        else f"git+file://localhost{request.config.rootpath}"  # Older pips need the host.
    )
    pip, command = tmp_path / "venv/bin/pip", tmp_path / "venv/bin/indextts-triton"
    export = [command, "export", "--checkpoint", checkpoint(name), "--out", "repository"]
    call(sys.executable, "-m", "venv", "venv")
    call(pip, "install", "--quiet", f"indextts-triton @ {address}")
    assert "needs the server extra" in call(*export, check=False).stderr

    call(pip, "install", "--quiet", f"indextts-triton[server] @ {address}")
    call(*export)
    with Server("repository", command=[command], cwd=tmp_path) as running:
        call(command, "speak", "Hello there.", "--seed=1", "--url", running.grpc, "-o", "out.wav")

    with wave.open(str(tmp_path / "out.wav")) as file:
        assert file.getnframes() > 0
