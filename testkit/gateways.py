"""Runs the real gateway, and a request that keeps the server busy until it is cancelled."""

import base64
import json
import subprocess
from contextlib import contextmanager

import httpx2
import openai
from websockets.sync.client import connect

from testkit.servers import COMMAND, wait_for

QUICK = {"max_mel_tokens": 12, "diffusion_steps": 1}
QUICK_OPTIONS = ["--max-mel-tokens=12", "--diffusion-steps=1", "--seed=3"]
# Greedy with a reward for repeating, the talker never stops by itself.
ENDLESS = {
    "temperature": 0,
    "repetition_penalty": 0.01,
    "max_text_tokens_per_segment": 12,
    "diffusion_steps": 1,
}
LONG_TEXT = "Good morning. " * 100


def data_url(audio):
    return "data:audio/wav;base64," + base64.b64encode(audio).decode()


def events(response):
    """Yields the Server-Sent Events of a body. Each must have an `event:` line equal to its type."""
    name = None
    for line in response.iter_lines():
        field, _, value = line.partition(": ")
        if field == "event":
            name = value
        elif field == "data":
            event = json.loads(value)
            assert event["type"] == name
            yield event


@contextmanager
def cancels_its_work(running):
    """What is inside must start one endless request on this server, and leave it."""
    wait_for(running.is_idle)
    before = running.metric("indextts_requests_total", status="CANCELLED")
    yield
    wait_for(lambda: running.metric("indextts_requests_total", status="CANCELLED") == before + 1, 20)
    wait_for(running.is_idle, 20)


def http_client(url):
    return httpx2.Client(base_url=url, timeout=60, trust_env=False)


class Gateway:
    """Runs `indextts-triton gateway` on a free port, and calls it over HTTP and WebSocket."""

    def __init__(self, *options, command=COMMAND, **popen):
        arguments = [*command, "gateway", "--port=0", *options]
        self.process = subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True, **popen)
        self.url = self.process.stdout.readline().removeprefix("Gateway at ").strip()
        assert self.url, "the gateway did not start"
        self.http = http_client(self.url)

    def openai(self, key="none"):
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key=key, max_retries=0, http_client=self.http)

    def speak(self, text="Hello there.", **fields):
        return self.http.post("/v1/audio/speech", json={"input": text, "extra_params": QUICK, **fields})

    def socket(self, **options):
        return connect(self.url.replace("http", "ws") + "/v1/audio/speech/stream", proxy=None, **options)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.http.close()
        self.process.terminate()
        self.process.communicate(timeout=30)
