"""The soak's callers who try to crash or stall the server, or to have hidden text shown."""

import gzip
import json
import random
import socket
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from functools import cache

import httpx2
import numpy as np
from websockets.sync.client import connect

from indextts_runtime.audio.features import SAMPLE_RATE
from testkit.gateways import QUICK, data_url
from testkit.load import voice
from testkit.servers import Server
from testkit.sounds import noise

from .outcomes import PATIENCE_SECONDS, Failed, require

HIDING = "<think>Hush, it is 7. We say hush.</think> Good morning. <!-- hush --> [Go](/hush) on."
SLOW_TEXTS = [
    {"text": "|a" * 256 + "|\n" + "|-" * 256 + "|\n" + "b\n" * 256},
    {"text": "1/" * 9999},
    {"text": "a " * 9999, "glossary": json.dumps({"a " * 240 + f"x{n}": "b" for n in range(100)})},
    {"text": "Hi.", "glossary": "[" * 2000},
]


@cache
def _bomb() -> bytes:
    return gzip.compress(b" " * 70_000_000)


class Nuisances:
    """Each method is one kind of caller."""

    KINDS = ("form", "bomb", "nested", "silent", "slow_text", "hang_up", "lists", "align", "reasoning")

    def __init__(self, server: Server, http: httpx2.Client) -> None:
        self._server, self._http = server, http

    def form(self, choose: random.Random) -> None:
        body = json.dumps({"text": "Hi.", "ref_audio": data_url(voice(0)), **QUICK}) + " " * 5_000_000
        self._post("tts/generate", body.encode(), {"Content-Type": "application/x-www-form-urlencoded"}, 200)

    def bomb(self, choose: random.Random) -> None:
        self._post("tts/infer", _bomb(), {"Content-Encoding": "gzip"}, 413)

    def nested(self, choose: random.Random) -> None:
        self._post("tts/generate", b"[" * 300_000, {"Accept-Encoding": "gzip;q=1e999"}, 400)

    def silent(self, choose: random.Random) -> None:
        with ExitStack() as held:
            for _ in range(10):
                held.enter_context(self._connect()).sendall(choose.choice([b"", b"POST /v2"]))
                held.enter_context(connect(self._socket_url, proxy=None, open_timeout=PATIENCE_SECONDS))
            time.sleep(0.2)

    def slow_text(self, choose: random.Random) -> None:
        self._call_and_cancel(choose.choice(["tts", "text_frontend"]), choose.choice(SLOW_TEXTS), choose)

    def align(self, choose: random.Random) -> None:
        audio = np.resize(noise(1, seed=0), choose.choice([5, 300]) * SAMPLE_RATE)
        self._call_and_cancel("aligner", {"audio": audio, "text": "Good morning. " * 9}, choose)

    def hang_up(self, choose: random.Random) -> None:
        body = json.dumps({"text": "Good morning. " * 1000})
        head = (
            f"POST /v2/models/tts_stream/generate_stream HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}"
        )
        with self._connect() as connection:
            connection.sendall(f"{head}\r\n\r\n{body}".encode())
            time.sleep(choose.uniform(0, 0.3))

    def lists(self, choose: random.Random) -> None:
        with suppress(httpx2.TimeoutException):
            require(self._http.get("/v1/audio/voices", timeout=choose.choice([0.02, PATIENCE_SECONDS])), 200)

    def reasoning(self, choose: random.Random) -> None:
        with connect(self._socket_url, proxy=None, open_timeout=PATIENCE_SECONDS) as session:
            session.send(
                json.dumps({"type": "session.config", "split_granularity": "sentence", "extra_params": QUICK})
            )
            for start in range(0, len(HIDING), size := choose.randint(3, 30)):
                session.send(json.dumps({"type": "input.text", "text": HIDING[start : start + size]}))
            session.send(json.dumps({"type": "input.done"}))
            while True:
                if isinstance(frame := session.recv(PATIENCE_SECONDS), bytes):
                    continue
                message = json.loads(frame)
                if message["type"] == "error":
                    raise Failed(frame)
                if message["type"] == "session.done":
                    return
                for segment in message.get("details", {}).get("segments", []):
                    del segment["text"]  # This alone is as it was typed.
                assert "hush" not in str(message).lower(), message

    @property
    def _socket_url(self) -> str:
        return self._server.gateway.replace("http", "ws") + "/v1/audio/speech/stream"

    def _call_and_cancel(self, model: str, values: Mapping[str, object], choose: random.Random) -> None:
        with self._server.client() as client:
            call = client.async_infer(model, self._server.tensors(model, values), lambda result, error: None)
            time.sleep(choose.uniform(0, 0.3))
            call.cancel()

    def _connect(self) -> socket.socket:
        host, port = self._server.http.split(":")
        return socket.create_connection((host, int(port)), PATIENCE_SECONDS)

    def _post(self, route: str, body: bytes, headers: dict[str, str], status: int) -> None:
        answer = self._http.post(
            f"http://{self._server.http}/v2/models/{route}", content=body, headers=headers
        )
        if answer.status_code != status:  # The generate routes answer 400 to any failure.
            raise Failed(f"{answer.status_code} {answer.text}")
