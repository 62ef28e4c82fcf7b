"""Runs the real command line and the real `tritonserver`, and talks to it as users do."""

import http.client
import json
import re
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import tritonclient.grpc
import tritonclient.http
from tritonclient.utils import triton_to_np_dtype

COMMAND = [sys.executable, "-m", "indextts_client"]
FREE_PORTS = ["--http-port=0", "--grpc-port=0", "--metrics-port=0"]


def run(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)


@dataclass
class Speech:
    audio: np.ndarray
    sample_rate: int
    codes: np.ndarray
    details: dict


class Server:
    def __init__(self, repository, *options, command=COMMAND, **popen):
        place = [f"--repository={repository}"] if repository else []
        arguments = [*command, "serve", *place, *FREE_PORTS, *map(str, options)]
        self.process = subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True, **popen)
        for line in self.process.stdout:
            if ready := re.fullmatch(r"Ready\. gRPC (\S+), HTTP (\S+), metrics (\S+)\n", line):
                self.grpc, self.http, self.metrics = ready.groups()
                return
        raise AssertionError(f"serve ended with status {self.process.wait()}")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.terminate()
        self.process.communicate(timeout=30)

    def tensors(self, model, values, protocol="grpc"):
        metadata = json.loads(self.fetch("GET", f"/v2/models/{model}")[1])
        datatypes = {tensor["name"]: tensor["datatype"] for tensor in metadata["inputs"]}
        inputs = []
        for name, value in values.items():
            value = value.encode() if isinstance(value, str) else value
            array = np.array(value, triton_to_np_dtype(datatypes[name]), ndmin=1)
            tensor = getattr(tritonclient, protocol).InferInput(name, list(array.shape), datatypes[name])
            inputs.append(tensor.set_data_from_numpy(array))
        return inputs

    def infer(self, model, values, protocol="grpc"):
        with getattr(tritonclient, protocol).InferenceServerClient(getattr(self, protocol)) as client:
            patience = {"client_timeout": 300} if protocol == "grpc" else {}
            return client.infer(model, self.tensors(model, values, protocol), **patience)

    def speak(self, text, protocol="grpc", **values):
        result = self.infer("tts", {"text": text, **values}, protocol)
        audio, rate, codes, details = map(result.as_numpy, ["audio", "sample_rate", "codes", "details"])
        return Speech(audio, rate[0], codes, json.loads(details[0]))

    def fetch(self, method, path, body=None, address=None):
        connection = http.client.HTTPConnection(address or self.http, timeout=120)
        try:
            connection.request(method, path, None if body is None else json.dumps(body))
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def metric(self, name):
        page = self.fetch("GET", "/metrics", address=self.metrics)[1].decode()
        return float(re.search(rf"^{re.escape(name)} (\S+)$", page, re.MULTILINE)[1])

    def calls(self, model):
        return self.metric(f'nv_inference_count{{model="{model}",version="1"}}')
