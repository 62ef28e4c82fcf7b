"""The Kubernetes manifests, as the real kustomize builds them."""

import os
import shutil
import subprocess

import kubernetes_validate
import pytest
import yaml

from indextts_cli.main import build_parser
from indextts_runtime import metrics
from indextts_runtime.settings import Settings
from testkit.paths import CHECKOUT

MANIFESTS = CHECKOUT / "docker/kubernetes"
KUBERNETES = "1.35"


def build(folder):
    """Returns the resources by kind and name."""
    if not shutil.which("kustomize"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("kustomize is not installed")
    resources = yaml.safe_load_all(subprocess.check_output(["kustomize", "build", MANIFESTS / folder]))
    return {(each["kind"], each["metadata"]["name"]): each for each in resources}


def specs_of(folder):
    return {kind: each["spec"] for (kind, name), each in build(folder).items() if name == "indextts-triton"}


def test_every_kustomization_builds_and_fits_the_schemas():
    resources = [each for folder in ("base", "overlays/scaled", ".") for each in build(folder).values()]
    for resource in {yaml.safe_dump(each): each for each in resources}.values():
        kubernetes_validate.validate(resource, KUBERNETES, strict=True)

    deployment = build("base")["Deployment", "indextts-triton"]
    deployment["spec"]["template"]["spec"]["containers"][0]["readynessProbe"] = {}
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(deployment, KUBERNETES, strict=True)


def test_the_base_needs_one_gpu_and_ordinary_storage_and_has_a_gateway():
    specs = specs_of("base")
    deployment, pod = specs["Deployment"], specs["Deployment"]["template"]["spec"]
    triton, gateway = pod["containers"]

    assert set(specs) == {"Deployment", "Service", "PersistentVolumeClaim"}
    assert specs["PersistentVolumeClaim"]["accessModes"] == ["ReadWriteOnce"]
    assert deployment["strategy"] == {"type": "Recreate"} and "replicas" not in deployment
    assert [each["resources"].get("limits") for each in pod["containers"]] == [{"nvidia.com/gpu": 1}, None]
    start = triton["startupProbe"]
    assert deployment["progressDeadlineSeconds"] > 2 * start["periodSeconds"] * start["failureThreshold"]
    assert pod["terminationGracePeriodSeconds"] > 10 + Settings.drain_seconds + 5
    probes = [triton[f"{kind}Probe"]["httpGet"] for kind in ("readiness", "liveness")]
    assert probes == [{"path": path, "port": "health"} for path in ("/ready", "/live")]
    assert specs["Service"]["selector"] == deployment["template"]["metadata"]["labels"]
    listening = {port["name"]: port["containerPort"] for each in pod["containers"] for port in each["ports"]}
    assert {port["name"]: port["port"] for port in specs["Service"]["ports"]}.items() <= listening.items()
    options = build_parser().parse_args(gateway["args"])
    assert options.port == listening["gateway"] and options.url == ["127.0.0.1:8001"]


def with_components(tmp_path, *names):
    """Gives a copy of the manifests, in whose base these components are uncommented."""
    copy = shutil.copytree(MANIFESTS, tmp_path / "manifests")
    base = copy / "base/kustomization.yaml"
    for name in names:
        base.write_text(base.read_text().replace(f"# - ../components/{name}", f"- ../components/{name}"))
    return copy


def exposure(resources):
    """Gives the address that Triton's own ports are on, and the ports of all Services."""
    containers = resources["Deployment", "indextts-triton"]["spec"]["template"]["spec"]["containers"]
    triton = next(each for each in containers if each["name"] == "triton")
    options = build_parser().parse_args([*triton["args"], "--repository=any"])
    assert options.monitor_host == "0.0.0.0", "the probes and Prometheus come from outside the pod"
    services = [each["spec"] for (kind, _), each in resources.items() if kind == "Service"]
    host = next(each["value"] for each in triton["env"] if each["name"] == "INDEXTTS_HOST")
    return host, {port["port"] for service in services for port in service["ports"]}


@pytest.mark.parametrize("folder", ["base", "overlays/scaled", "."])
def test_only_the_gateway_reaches_triton_unless_the_operator_says_otherwise(tmp_path, folder):
    assert exposure(build(folder)) == ("127.0.0.1", {8080})
    opened = build(with_components(tmp_path, "open-triton") / folder)
    assert (
        exposure(opened) == ("0.0.0.0", {8000, 8001, 8080}) and ("Service", "indextts-triton-pods") in opened
    )


def test_the_named_keys_come_from_a_secret_that_kubernetes_keeps_current(tmp_path):
    resources = build(with_components(tmp_path, "named-keys", "open-triton") / "base")
    for resource in resources.values():
        kubernetes_validate.validate(resource, KUBERNETES, strict=True)
    pod = resources["Deployment", "indextts-triton"]["spec"]["template"]["spec"]
    gateway = next(each for each in pod["containers"] if each["name"] == "gateway")
    assert {"name": "INDEXTTS_KEYS", "value": "/keys/keys.toml"} in gateway["env"]
    assert gateway["volumeMounts"] == [{"name": "keys", "mountPath": "/keys", "readOnly": True}]
    assert {"name": "keys", "secret": {"secretName": "indextts-triton-keys"}} in pod["volumes"]


def test_the_overlay_shares_its_volume_scales_and_rolls_out_with_no_spare_gpu():
    specs = specs_of("overlays/scaled")
    claim = specs["PersistentVolumeClaim"]

    assert claim["accessModes"] == ["ReadWriteMany"] and claim["storageClassName"]
    assert specs["Deployment"]["strategy"]["rollingUpdate"]["maxSurge"] == 0
    assert specs["HorizontalPodAutoscaler"]["metrics"][0]["pods"]["metric"]["name"] == metrics.PENDING.name
    assert specs["PodDisruptionBudget"]["selector"] == specs["Deployment"]["selector"]


def test_the_first_releases_folder_keeps_what_kubernetes_cannot_change_and_where_the_voices_are():
    specs = specs_of(".")
    pod = specs["Deployment"]["template"]["spec"]

    claim = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "40Gi"}}}
    assert specs["PersistentVolumeClaim"] == claim
    assert specs["Deployment"]["selector"] == {"matchLabels": {"app": "indextts-triton"}}
    assert {"name": "data", "persistentVolumeClaim": {"claimName": "indextts-triton"}} in pod["volumes"]
    assert {"name": "data", "mountPath": "/data"} in pod["containers"][0]["volumeMounts"]
    assert {each["image"] for each in pod["containers"]} == {"registry.example.com/indextts-triton:0.1.0"}


def test_the_component_gives_the_volume_away_before_export_runs(tmp_path):
    deployment = build(with_components(tmp_path, "own-volume") / "base")["Deployment", "indextts-triton"]

    kubernetes_validate.validate(deployment, KUBERNETES, strict=True)
    first, second = deployment["spec"]["template"]["spec"]["initContainers"]
    assert (first["name"], second["name"]) == ("own-volume", "export") and first["image"] == second["image"]
