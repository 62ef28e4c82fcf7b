"""The soak's callers: Triton's own client, the gateway's routes and its WebSocket."""

import hashlib
import json
import random
import threading
from contextlib import suppress
from typing import Any

import httpx2
from tritonclient.utils import InferenceServerException
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from indextts_protocol.text.markup import has_words
from testkit.gateways import data_url, events
from testkit.load import Call, voice
from testkit.servers import Server

from .nuisances import Nuisances
from .outcomes import PATIENCE_SECONDS, Failed, require

SPEECH = "/v1/audio/speech"
WAYS = {"triton": 90, "whole": 40, "sse": 24, "batch": 8, "socket": 20, "named": 12, "register": 6}
WAYS |= dict.fromkeys(Nuisances.KINDS, 1)


class Callers:
    """Makes the call that a seed draws. It may be used from many threads."""

    def __init__(self, server: Server, clips: int) -> None:
        self._server, self._clips = server, clips
        self._http = httpx2.Client(base_url=server.gateway, timeout=PATIENCE_SECONDS, trust_env=False)
        self._lock = threading.Lock()
        self.registered: dict[str, str] = {}  # This has the SHA-256 of each voice that the server confirmed.

    def call(self, seed: int) -> str:
        """Returns the way that it called. A hang or a wrong answer raises something other than `Failed`."""
        choose, call = random.Random(-seed), Call.draw(seed, self._clips)
        way = choose.choices(list(WAYS), list(WAYS.values()))[0]
        try:
            match way:
                case "triton":
                    call.make(self._server)
                case "register":
                    self._register(seed)
                case "socket":
                    self._converse(call)
                case _ if way in Nuisances.KINDS:
                    getattr(Nuisances(self._server, self._http), way)(choose)
                case _:
                    self._post(way, call, choose)
        except (httpx2.TimeoutException, TimeoutError) as error:
            raise AssertionError(f"call {seed} ({way}) was left hanging") from error
        except InferenceServerException as error:
            assert "DEADLINE_EXCEEDED" not in str(error.status()), f"call {seed} was left hanging"
            raise Failed(str(error)) from error
        except (httpx2.TransportError, WebSocketException, ConnectionError) as error:
            raise Failed(repr(error)) from error
        return way

    def lost_voices(self) -> list[str]:
        listing = self._server.voices("list")
        stored = {each["name"]: each["sha256"] for each in listing["voices"]}
        lost = [name for name, digest in self.registered.items() if stored.get(name) != digest]
        return listing["warnings"] + lost

    def _register(self, seed: int) -> None:
        audio = voice(seed % self._clips)
        form = {"name": f"voice {seed}", "consent": "synthetic"}
        require(self._http.post("/v1/audio/voices", data=form, files={"audio_sample": audio}), 200)
        with self._lock:
            self.registered[form["name"]] = hashlib.sha256(audio).hexdigest()

    def _post(self, way: str, call: Call, choose: random.Random) -> None:
        body, status = _body(call), 400 if call.fate == "refused" else 200
        body["response_format"] = choose.choice(["wav", "mp3", "opus"])
        body["loudness"] = choose.choice([None, -20])
        if way == "named" and call.fate != "refused":
            del body["extra_params"]["ref_audio"]
            with self._lock:
                body["voice"] = choose.choice(["alloy", *list(self.registered)[:20]])
        if call.fate == "cancelled":
            with suppress(httpx2.TimeoutException):
                self._http.post(SPEECH, json=body | {"stream": way == "sse"}, timeout=call.delay + 0.01)
        elif way == "batch":
            answer = self._http.post(f"{SPEECH}/batch", json={"items": [body, body]})
            require(answer, 200)
            if answer.json()["failed"] and status == 200:
                raise Failed(answer.text[-300:])
        elif way == "sse":
            with self._http.stream("POST", SPEECH, json=body | {"stream": True}) as answer:
                require(answer, status)
                if status == 200 and (last := list(events(answer))[-1])["type"] != "speech.audio.done":
                    raise Failed(str(last))
        else:
            require(self._http.post(SPEECH, json=body), status)

    def _converse(self, call: Call) -> None:
        body = _body(call)
        address = self._server.gateway.replace("http", "ws") + f"{SPEECH}/stream"
        with connect(address, proxy=None, open_timeout=PATIENCE_SECONDS) as socket:
            socket.send(json.dumps(body | {"type": "session.config", "stream_audio": call.streams}))
            socket.send(json.dumps({"type": "input.text", "text": body["input"]}))
            socket.send(json.dumps({"type": "input.cancel" if call.fate == "cancelled" else "input.done"}))
            while True:
                if isinstance(message := socket.recv(PATIENCE_SECONDS), str):
                    kind = json.loads(message)["type"]
                    if kind == "error" and call.fate != "refused":
                        raise Failed(message)
                    if kind in ("error", "session.done"):
                        return


def _body(call: Call) -> dict[str, Any]:
    controls = call.inputs | {"ref_audio": data_url(call.inputs["ref_audio"])}
    if "emo_vector" in controls:  # JSON has no NaN.
        controls["emo_vector"] = [-1] * 8
    text = controls.pop("text")
    # The gateway answers a text of only punctuation with a silence, but it refuses a blank.
    return {"input": text if has_words(text) else " ", "extra_params": controls}
