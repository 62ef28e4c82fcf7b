"""Runs the real command line and the real `tritonserver`, and talks to it as users do."""

import http.client
import json
import queue
import re
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import psutil
import tritonclient.grpc
import tritonclient.http
from tritonclient.utils import triton_to_np_dtype

COMMAND = [sys.executable, "-m", "indextts_cli"]
# A shell's background jobs ignore Ctrl-C, and so would the children of tests that were started as one. This
# prefix undoes that. `preexec_fn` could too, but it runs Python after a fork, where gRPC's threads crash it.
HEEDING_CTRL_C = ["env", "--default-signal=INT"]
READY = re.compile(r"Ready\. gRPC (\S+), HTTP (\S+), metrics (\S+), health (\S+)\n")
FREE_PORTS = ["--http-port=0", "--grpc-port=0", "--metrics-port=0", "--health-port=0"]


def run(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)


def command_after(code):
    """Gives the command line, run after some Python that changes a constant."""
    return [sys.executable, "-c", f"{code}\nfrom indextts_cli.main import main\nmain()"]


@dataclass
class Speech:
    """Holds an answer of `tts`, or a chunk of `tts_stream`."""

    audio: np.ndarray
    sample_rate: int
    codes: np.ndarray
    details: dict

    @classmethod
    def read(cls, result):
        audio, rate, codes, details = map(result.as_numpy, ["audio", "sample_rate", "codes", "details"])
        return cls(audio, rate[0], codes, json.loads(details[0]))

    @classmethod
    def join(cls, chunks):
        chunks = list(chunks)
        lists = {key: [x for chunk in chunks for x in chunk.details[key]] for key in ("warnings", "segments")}
        audio, codes = (np.concatenate([getattr(c, name) for c in chunks]) for name in ("audio", "codes"))
        return cls(audio, chunks[0].sample_rate, codes, chunks[-1].details | lists)


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.01)


class Server:
    """Runs `indextts-triton serve` on free ports, and calls it with Triton's own clients."""

    def __init__(self, repository, *options, command=COMMAND, **popen):
        place = [f"--repository={repository}"] if repository else []
        arguments = [*command, "serve", *place, *FREE_PORTS, *map(str, options)]
        self.process = subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True, **popen)
        self._datatypes = {}
        self.wait_until_ready()
        wait_for(self.is_idle)  # The warm-up's answer is sent just before its request stops being counted.

    def wait_until_ready(self):
        patience = threading.Timer(600, self.process.terminate)  # So that a test fails, and does not hang.
        patience.start()
        try:
            for line in self.process.stdout:
                if line.startswith("Gateway at "):
                    self.gateway = line.split()[-1]
                if ready := READY.fullmatch(line):
                    self.grpc, self.http, self.metrics, self.health = ready.groups()
                    return
        finally:
            patience.cancel()
        raise AssertionError(f"serve ended with status {self.process.wait()}")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        """Stops the server at once. Triton would take seconds to unload its models, so it is killed."""
        family = psutil.Process(self.process.pid).children(True) if self.process.poll() is None else []
        self.process.terminate()
        for member in family:
            with suppress(psutil.Error):
                if member.name() == "tritonserver":
                    member.kill()
        self.process.communicate(timeout=30)

    def tensors(self, model, values, protocol="grpc"):
        if model not in self._datatypes:
            metadata = json.loads(self.fetch("GET", f"/v2/models/{model}")[1])
            self._datatypes[model] = {tensor["name"]: tensor["datatype"] for tensor in metadata["inputs"]}
        inputs, datatypes = [], self._datatypes[model]
        for name, value in values.items():
            value = value.encode() if isinstance(value, str) else value
            array = np.array(value, triton_to_np_dtype(datatypes[name]), ndmin=1)
            tensor = getattr(tritonclient, protocol).InferInput(name, list(array.shape), datatypes[name])
            inputs.append(tensor.set_data_from_numpy(array))
        return inputs

    def client(self):
        """Gives a client its own connection. A shared one would wait out its back-off after a restart."""
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.max_receive_message_length", -1)]
        return tritonclient.grpc.InferenceServerClient(self.grpc, channel_args=options)

    def infer(self, model, values, protocol="grpc"):
        with (
            self.client()
            if protocol == "grpc"
            else tritonclient.http.InferenceServerClient(self.http) as client
        ):
            patience = {"client_timeout": 300} if protocol == "grpc" else {}
            return client.infer(model, self.tensors(model, values, protocol), **patience)

    def speak(self, text, protocol="grpc", **values):
        return Speech.read(self.infer("tts", {"text": text, **values}, protocol))

    def stream(self, text, **values):
        """Yields the chunks. Closing it early cancels the request."""
        answers, inputs = queue.Queue(), self.tensors("tts_stream", {"text": text, **values})
        client = self.client()
        client.start_stream(lambda result, error: answers.put(error or result))
        try:
            client.async_stream_infer("tts_stream", inputs)
            while True:
                if isinstance(answer := answers.get(timeout=300), Exception):
                    raise answer
                yield Speech.read(answer)
                if answer.as_numpy("is_last")[0]:
                    return
        finally:
            client.stop_stream(cancel_requests=True)
            client.close()

    def voices(self, action, **values):
        return json.loads(self.infer("voices", {"action": action, **values}).as_numpy("details")[0])

    def fetch(self, method, path, body=None, address=None, headers=None):
        connection = http.client.HTTPConnection(address or self.http, timeout=120)
        try:
            connection.request(method, path, None if body is None else json.dumps(body), headers or {})
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def metric(self, name, **labels):
        """Sums the metric over the series that have these labels."""
        page = self.fetch("GET", "/metrics", address=self.metrics)[1].decode()
        series = re.findall(rf"^{name}{{(.*)}} (\S+)$", page, re.MULTILINE)
        wanted = [f'{label}="{value}"' for label, value in labels.items()]
        return sum(float(value) for found, value in series if all(label in found for label in wanted))

    def calls(self, model):
        return self.metric("nv_inference_count", model=model)

    def is_idle(self):
        gauges = ("requests_pending", "calls_pending", "queue_depth", "kv_slots_used")
        return not any(self.metric(f"indextts_{gauge}") for gauge in gauges)

    def probe(self, path):
        return self.fetch("GET", path, address=self.health)[0]

    def gateway_process(self):
        children = psutil.Process(self.process.pid).children()
        return next(child for child in children if "gateway" in child.cmdline())

    def model_process(self, model):
        children = psutil.Process(self.process.pid).children(recursive=True)
        return next(child for child in children if f"/{model}/1/model.py" in " ".join(child.cmdline()))
