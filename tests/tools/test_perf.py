"""`make perf`, and the plain commands of the docs, with the real `perf_analyzer` against a real server."""

import os
import platform
import re
import subprocess

import pytest

from bench.perf import requests as perf_requests
from bench.perf.binary import find_perf_analyzer
from testkit.paths import BUILD, CHECKOUT
from testkit.servers import Server
from tests.support.make import run_make

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="perf_analyzer's wheel is for x86-64")
OUT = BUILD / "perf"


@pytest.fixture
def analyzer():
    try:
        return find_perf_analyzer(OUT / "bin")
    except SystemExit as lack:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(lack))


def make_perf(*settings, **options):
    small = f"OPTIONS=--concurrency 2 --seconds 0 --codes 5 --steps 1 --hidden-size 96 --out {OUT}"
    return run_make("perf", small, *settings, **options)


def test_make_perf_prints_a_row_for_every_model(server, analyzer):
    running = server("tiny-2.5")
    output = make_perf(f"URL={running.grpc}", f"HTTP_URL={running.http}", f"METRICS_URL={running.metrics}")
    rows = {(row[0], row[1]): row[2:] for row in map(str.split, output.splitlines()[2:-1])}
    inner = ["tts_stream", "text_frontend", "voice_encoder", "talker", "s2mel", "bigvgan"]
    assert list(rows) == [("tts_ensemble", "http"), ("tts_ensemble", "grpc"), *((x, "grpc") for x in inner)]
    assert all(float(row[2]) > 0 for row in rows.values()) and "-" not in rows["tts_ensemble", "grpc"]


@pytest.mark.slow
def test_make_perf_measures_a_companion(exported, analyzer):
    with Server(exported("depformer_tiny")) as running:
        *_, row, _ = make_perf(f"URL={running.grpc}", f"METRICS_URL={running.metrics}").splitlines()
    assert row.startswith("personaplex_depformer") and float(row.split()[3]) > 0


def test_a_sentence_that_a_model_reads_as_several_segments_gives_the_talker_one(server, monkeypatch):
    monkeypatch.setattr(perf_requests, "TEXT", " ".join([perf_requests.TEXT] * 5))
    with server("tiny-2.5").client() as client:
        talker = perf_requests.samples_for(client, codes=2, steps=1, hidden_size=0)["talker"].inputs
    assert talker["text_lengths"].tolist() == [len(talker["text_ids"])]


def test_only_a_server_that_is_not_there_is_said_to_be_missing(analyzer, no_server, server):
    assert "must be running" in make_perf(f"URL={no_server}", status=2)
    refused = make_perf(f"URL={server('tiny-2.5').grpc}", f"OPTIONS=--codes 99999 --out {OUT}", status=2)
    assert "max_mel_tokens must be" in refused and "must be running" not in refused


@pytest.mark.slow
def test_the_plain_commands_of_the_docs_run(server, analyzer, tmp_path):
    running, (program, environment) = server("tiny-2.5"), analyzer
    page = (CHECKOUT / "docs/operate/monitoring.md").read_text(encoding="utf-8")
    (script,) = [
        x for x in re.findall(r"^```sh\n(.*?)^```", page, re.MULTILINE | re.DOTALL) if "perf_analyzer -m" in x
    ]
    script = script.replace("127.0.0.1:8001", running.grpc).replace("127.0.0.1:8000", running.http)
    # Random weights seldom stop by themselves.
    script = script.replace('"seed": [0]', '"max_mel_tokens": [5], "diffusion_steps": [1]')
    environment["PATH"] = f"{os.path.dirname(program)}:{environment['PATH']}"  # noqa: PTH120
    output = subprocess.check_output(["bash", "-ec", script], cwd=tmp_path, env=environment, text=True)
    assert output.count("Inferences/Second vs. Client") == 3
