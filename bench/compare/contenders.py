"""Starts what the benchmark times: this server through its public API, or a program behind a driver."""

import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from indextts_export.graphs.target import Target
from indextts_runtime.audio.features import SAMPLE_RATE
from indextts_runtime.manifest.discovery import has_indextts
from indextts_runtime.manifest.manifests import Manifest

from ..standard import CODES, FIRST_AUDIO, KEEP_TALKING, WORK, Workload
from .memory import MemoryWatch

DRIVERS = Path(__file__).parent / "drivers"
# Each peer has a driver, and packages to install. With transformers 5 the first would lose its KV cache.
PEERS = {
    "indextts25-inference": ("official", ["indextts25-inference==0.2.0", "transformers==4.52.1"]),
    "windextts": ("windextts_peer", ["windextts==0.5.0"]),
}


@dataclass(frozen=True)
class Outcome:
    """How long a workload took, as a whole and by stage, and how much speech it made."""

    seconds: float
    audio_seconds: float  # This is the sum over all clients.
    stages: dict[str, float]


class Contender:
    """A process that is started at once, and is ready when it prints a line that starts with "Ready"."""

    manifest: Manifest | None = None  # A peer has none.

    def __init__(self, name: str, command: list[str]) -> None:
        print(f"Starting {name}", flush=True)
        self.name = name
        began = time.perf_counter()
        environment = os.environ | {"HF_HUB_OFFLINE": "1"}
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
        )
        self.memory = MemoryWatch(self.process.pid)
        self.ready = self.line_with("Ready")
        self.start_seconds = time.perf_counter() - began
        self.start_memory = self.memory.take_peak()

    def line_with(self, start: str) -> str:
        assert self.process.stdout
        for line in self.process.stdout:
            if line.startswith("Gateway at "):
                self.gateway = line.split()[-1]
            if line.startswith(start):
                return str(line)
        sys.exit(f"error: {self.name} ended with status {self.process.wait()}")

    def close(self) -> None:
        self.memory.stop()
        self.process.terminate()
        self.process.communicate()

    def time(self, workload: Workload) -> Outcome:
        began = time.perf_counter()
        samples, stages = self.speak(workload)
        return Outcome(time.perf_counter() - began, samples / SAMPLE_RATE, stages)

    def speak(self, workload: Workload) -> tuple[int, dict[str, float]]:
        """Returns the number of samples made, and the seconds of each stage."""
        print(json.dumps(asdict(workload)), file=self.process.stdin, flush=True)
        answer = json.loads(self.line_with("Done ").removeprefix("Done "))
        return answer["samples"], answer["stages"]


class TritonServer(Contender):
    """This project's server, which is called over gRPC."""

    def __init__(self, name: str, repository: Path, *options: str) -> None:
        # It is imported here, because a machine without Triton lacks Triton's client too.
        from tritonclient import grpc

        ports = [f"--{kind}-port=0" for kind in ("http", "grpc", "metrics")]
        serve = ["-m", "indextts_cli", "serve", f"--repository={repository}", "--drain-seconds=0"]
        super().__init__(name, [sys.executable, *serve, *ports, *options])
        self.manifest = Manifest.load(repository) if has_indextts(repository) else None
        self.address, self.metrics = re.findall(r"(?:gRPC|metrics) (\S+),", self.ready)
        self.client = grpc.InferenceServerClient(self.address)

    def speak(self, workload: Workload) -> tuple[int, dict[str, float]]:
        from ..calls import call, stream

        request = request_of(workload)
        if workload.streamed:
            began = time.perf_counter()
            chunks = [
                (len(x["audio"]), time.perf_counter()) for x in stream(self.client, "tts_stream", request)
            ]
            return sum(samples for samples, _ in chunks), {FIRST_AUDIO: chunks[0][1] - began}
        with ThreadPoolExecutor(workload.clients) as pool:
            answers = list(pool.map(lambda _: call(self.client, "tts", request), range(workload.clients)))
        timings = json.loads(answers[0]["details"][0])["timings"]
        return sum(len(answer["audio"]) for answer in answers), timings

    def codes_per_second(self, sequences: int) -> float:
        """Times the `talker` model alone, with so many sequences at once."""
        from ..calls import call

        assert self.manifest
        spec = self.manifest.talker
        prompt = {
            "speaker_latents": np.ones((spec.speaker_rows, spec.width)),
            "emotion": np.ones(spec.width),
            "text_ids": np.arange(20),
            "text_lengths": 20,
            "max_mel_tokens": CODES,
            "repetition_penalty": KEEP_TALKING,
        }
        began = time.perf_counter()
        with ThreadPoolExecutor(sequences) as pool:
            answers = list(
                pool.map(lambda k: call(self.client, "talker", prompt | {"seed": k}), range(sequences))
            )
        return sum(len(answer["codes"]) for answer in answers) / (time.perf_counter() - began)


def request_of(workload: Workload) -> dict[str, Any]:
    request: dict[str, Any] = {
        "text": '<break time="200ms"/>'.join([workload.text] * workload.sentences).encode(),
        "ref_audio": Path(workload.voice).read_bytes(),
        "max_mel_tokens": workload.codes,
        "repetition_penalty": KEEP_TALKING,
        "seed": 0,
    }
    return request | ({"diffusion_steps": workload.steps} if workload.steps else {})


def without_triton(name: str, repository: Path) -> Contender:
    contender = Contender(name, [sys.executable, "-m", "bench.compare.drivers.engines", str(repository)])
    contender.manifest = Manifest.load(repository)
    return contender


def peer_python(package: str) -> Path | None:
    """Installs a peer in an environment of its own, with the same torch as ours. That needs a network."""
    folder = WORK / "peers" / package
    pins = [*PEERS[package][1], f"torch=={version('torch').partition('+')[0]}"]
    mark = folder / " ".join(pins)
    if not mark.exists():
        print(f"Installing {package} in {folder}", flush=True)
        create = [sys.executable, "-m", "venv", "--clear", str(folder)]
        install = [str(folder / "bin/pip"), "install", "--quiet", "--retries=1", *pins]
        if subprocess.run(create).returncode or subprocess.run(install).returncode:
            return None
        mark.touch()
    return folder / "bin/python"


def start_peer(package: str, python: Path, checkpoint: Path, target: Target) -> Contender:
    driver = DRIVERS / f"{PEERS[package][0]}.py"
    return Contender(package, [str(python), str(driver), str(checkpoint), target.device, target.precision])
