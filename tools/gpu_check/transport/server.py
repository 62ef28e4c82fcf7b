"""Starts the models' processes and carries requests between them, keeping a trace of the inner calls."""

import itertools
import signal
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, Self, TypeVar

from indextts_runtime.preflight.first_start import how_it_ended
from indextts_runtime.settings import Settings
from indextts_runtime.tensors import Tensors

from ..processes import child_environment
from .config import ModelConfig
from .messages import Cancel, Observation, Ready, Request, Response, Stop, Stopped

T = TypeVar("T")
MAX_INNER_CALLS = 256  # Each waits on a thread of its own.
STACKS_SECONDS = 0.5  # A process gets this long to print its stacks before the next one is asked.


class ServerFault(Exception):
    """A process died or hung, or a request that had to succeed did not."""


@dataclass(frozen=True)
class InnerCall:
    """One model's successful call to another."""

    model: str
    request_id: str
    inputs: Tensors
    outputs: Tensors


class Call:
    """A request on its way. `responses` is whole once `ended` is done."""

    def __init__(self, cancel: Callable[[], None]) -> None:
        self.cancel = cancel
        self.responses: list[Response] = []
        self.began = time.monotonic()
        self.answered: Future[float] = Future()  # This and `ended` give the seconds since it was sent.
        self.ended: Future[float] = Future()

    @property
    def error(self) -> str:
        return self.responses[-1].error

    def receive(self, response: Response) -> None:
        self.responses.append(response)
        if len(self.responses) == 1:
            self.answered.set_result(time.monotonic() - self.began)
        if response.is_final:
            self.ended.set_result(time.monotonic() - self.began)


class ModelProcess:
    """The server's side of one model: its process, its pipe and its unanswered calls."""

    def __init__(self, folder: Path, settings: Settings) -> None:
        self.name = folder.name
        self.ready: Future[Ready] = Future()
        self.stopped: Future[Stopped] = Future()
        self.calls: dict[int, Call] = {}
        self.metrics: defaultdict[str, list[float]] = defaultdict(list)
        self.connection, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-m", f"{__package__}.model_process", folder, str(theirs.fileno())],
                env=child_environment() | settings.to_environment(),
                pass_fds=[theirs.fileno()],
            )
        self._sender = ThreadPoolExecutor(1)  # A process that hangs must not block those that write to it.

    def send(self, message: object) -> None:
        self._sender.submit(self.connection.send, message)


class Server:
    """Serves a repository. A wait of more than `timeout` seconds means that it has hung."""

    def __init__(self, root: Path, settings: Settings, timeout: float) -> None:
        self._root = root
        self._settings = settings
        self.timeout = timeout
        folders = [path.parent for path in sorted(root.glob("*/config.pbtxt"))]
        self.configs = {folder.name: ModelConfig(folder) for folder in folders}
        self.models: dict[str, ModelProcess] = {}
        self.trace: list[InnerCall] = []
        self._numbers = itertools.count()
        self._inner_calls = ThreadPoolExecutor(MAX_INNER_CALLS)
        self._broken: Future[str] = Future()  # Its result is the reason.
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        try:
            for name, config in self.configs.items():
                if not config.steps:
                    model = self.models[name] = ModelProcess(self._root / name, self._settings)
                    threading.Thread(target=self._receive, args=[model], daemon=True).start()
            for model in self.models.values():
                self.wait(model.ready, f"{model.name} to load")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: Any) -> None:
        self._break("the server has stopped")
        for model in self.models.values():
            model.process.kill()
            model.process.wait()

    def stop(self) -> dict[str, Stopped]:
        """Unloads the models, and returns each one's peak memory."""
        for model in self.models.values():
            model.send(Stop())
        return {name: self.wait(model.stopped, f"{name} to unload") for name, model in self.models.items()}

    def submit(self, name: str, inputs: Tensors, request_id: str = "") -> Call:
        model = self.models[name]
        number = next(self._numbers)
        call = model.calls[number] = Call(cancel=lambda: model.send(Cancel(number)))
        model.send(Request(number, name, request_id, inputs, self.configs[name].outputs))
        return call

    def outputs(self, call: Call, what: str) -> list[Tensors]:
        """Waits for a request that must succeed. A stream has several answers."""
        self.wait(call.ended, what)
        if call.error:
            raise ServerFault(f"{what} failed: {call.error}")
        return [response.outputs for response in call.responses]

    def wait(self, future: Future[T], what: str) -> T:
        """Returns the future's result. If it takes too long, the busy models print their stacks."""
        either: list[Future[Any]] = [future, self._broken]
        wait(either, self.timeout, FIRST_COMPLETED)
        if future.done():
            return future.result()
        if self._broken.done():
            raise ServerFault(self._broken.result())
        models = self.models.values()
        busy = [model for model in models if model.calls or future in (model.ready, model.stopped)]
        for model in busy:
            print(f"The threads of {model.name}:", flush=True)
            model.process.send_signal(signal.SIGUSR1)
            time.sleep(STACKS_SECONDS)
        names = ", ".join(model.name for model in busy)
        raise ServerFault(f"waited {self.timeout:g} s for {what}; no answer from {names}")

    def _receive(self, model: ModelProcess) -> None:
        with suppress(EOFError, OSError):
            while True:
                match message := model.connection.recv():
                    case Response():
                        model.calls[message.number].receive(message)
                        if message.is_final:
                            del model.calls[message.number]
                    case Request():
                        self._inner_calls.submit(self._relay, model, message)
                    case Observation():
                        model.metrics[message.metric].append(message.value)
                    case Ready():
                        model.ready.set_result(message)
                    case Stopped():
                        model.stopped.set_result(message)
                        return
        self._break(f"the process of {model.name} died, with {how_it_ended(model.process.wait())}")

    def _break(self, reason: str) -> None:
        """Ends every wait, present and future."""
        with self._lock:
            if not self._broken.done():
                self._broken.set_result(reason)

    def _relay(self, caller: ModelProcess, request: Request) -> None:
        try:
            response = self._infer(request.model, request.inputs, request.request_id)
        except Exception as error:
            response = Response(0, {}, f"{type(error).__name__}: {error}")
        caller.send(replace(response, number=request.number))

    def _infer(self, name: str, inputs: Tensors, request_id: str) -> Response:
        if self.configs[name].steps:
            return self._run_ensemble(name, inputs, request_id)
        call = self.submit(name, inputs, request_id)
        either: list[Future[Any]] = [call.ended, self._broken]
        wait(either, return_when=FIRST_COMPLETED)
        if not call.ended.done():
            return Response(0, {}, "Server not ready")
        if not call.error and "drop" not in inputs:  # A call that only drops a job has no result to judge.
            self.trace.append(InnerCall(name, request_id, inputs, call.responses[-1].outputs))
        return call.responses[-1]

    def _run_ensemble(self, name: str, inputs: Tensors, request_id: str) -> Response:
        config = self.configs[name]
        known = dict(inputs)
        for step in config.steps:
            given = {theirs: known[ours] for theirs, ours in step.input_map.items()}
            response = self._infer(step.model, given, request_id)
            if response.error:
                return replace(response, error=f"in ensemble '{name}', {response.error}")
            known |= {ours: response.outputs[theirs] for theirs, ours in step.output_map.items()}
        return Response(0, {output: known[output] for output in config.outputs})
