import threading
from collections import deque

import numpy as np

from ..errors import Cancelled, InvalidInput
from ..scheduler import Job, Scheduler
from ..sequences import Progress, Prompt, Report
from ..tensors import Tensors, int32, int64, read_flag, strings
from .base import Host, Reply
from .decoder_wire import prompt_tensors, read_prompt, read_report

CLOSE_SECONDS = 2


class RemoteDecoder:
    """The `gpt_decoder` model. A step serves many jobs, so its calls name sequences and not a job."""

    def __init__(self, host: Host) -> None:
        self._host = host

    def start(self, sequence: int, prompt: Prompt) -> Report:
        return self._call([sequence], prompt_tensors(prompt))

    def advance(self, sequences: list[int], steps: int) -> Report:
        return self._call(sequences, {"steps": int32(steps)})

    def release(self, sequences: list[int]) -> Report:
        return self._call(sequences, {"release": np.array([True])})

    def _call(self, sequences: list[int], inputs: Tensors) -> Report:
        return read_report(self._host.call("gpt_decoder", "", inputs | {"sequences": int64(*sequences)}))


class Mailbox:
    """A job's finished segments, or its error, until the caller comes for them."""

    def __init__(self, segments: int) -> None:
        self.uncollected = segments
        self.results: deque[Tensors | Exception] = deque()
        self.callers: deque[Reply] = deque()


class TalkerModel:
    """A call with a prompt starts a job. That call and each later one is answered with one segment.

    This is not a decoupled model, because Triton 2.51 frees a decoupled BLS call's tensors without holding
    the interpreter's lock, which crashes the caller under load.
    """

    def __init__(self, host: Host) -> None:
        self._manifest = host.repository.manifest
        self._mailboxes: dict[str, Mailbox] = {}
        self._lock = threading.Lock()
        self._scheduler = Scheduler(RemoteDecoder(host))
        self._thread = threading.Thread(target=self._scheduler.run, name="scheduler", daemon=True)
        self._thread.start()

    def accept(self, inputs: Tensors, reply: Reply) -> None:
        job = reply.job
        if read_flag(inputs, "drop", False):
            self._scheduler.drop(job)
            self._post(job, Cancelled("the job was dropped"), last=True)
            reply.finish({})
            return
        with self._lock:
            if "text_ids" in inputs:
                self._start(job, self._prompts(inputs))
            if job not in self._mailboxes:
                raise InvalidInput("the request's id must be that of a job with segments left")
            self._mailboxes[job].callers.append(reply)
            self._deliver(job)

    def _start(self, job: str, prompts: deque[Prompt]) -> None:
        def on_segment(segment: int, parts: list[Progress]) -> None:
            outputs = {
                "segment": int32(segment),
                "codes": np.concatenate([part.codes for part in parts]),
                "latents": np.concatenate([part.latents for part in parts]),
                "finish_reason": strings(parts[-1].finish_reason),
            }
            self._post(job, outputs)

        def on_end(error: Exception | None) -> None:
            if error:
                self._post(job, error)

        if job in self._mailboxes:
            raise InvalidInput("the request's id must not be that of a running job")
        self._mailboxes[job] = Mailbox(len(prompts))
        self._scheduler.submit(Job(job, prompts, on_segment, on_end))

    def _post(self, job: str, result: Tensors | Exception, last: bool = False) -> None:
        """With `last`, nobody will come for the job again."""
        with self._lock:
            if job in self._mailboxes:
                self._mailboxes[job].results.append(result)
                self._deliver(job)
            if last:
                self._mailboxes.pop(job, None)

    def _deliver(self, job: str) -> None:
        mailbox = self._mailboxes[job]
        while mailbox.results and mailbox.callers and mailbox.uncollected:
            result, reply = mailbox.results.popleft(), mailbox.callers.popleft()
            if isinstance(result, Exception):
                mailbox.uncollected = 0
                reply.fail(result)
            else:
                mailbox.uncollected -= 1
                reply.finish(result)
        if not mailbox.uncollected:
            del self._mailboxes[job]
            for reply in mailbox.callers:
                reply.fail(InvalidInput("the job has no segments left"))

    def close(self) -> None:
        self._scheduler.stop()
        self._thread.join(CLOSE_SECONDS)

    def _prompts(self, inputs: Tensors) -> deque[Prompt]:
        ids, lengths = inputs.get("text_ids", int32()), inputs.get("text_lengths", int32())
        if not len(lengths) or lengths.sum() != len(ids):
            raise InvalidInput("text_lengths must add up to the length of text_ids")
        return deque(
            read_prompt(inputs | {"text_ids": part, "segment": int32(segment)}, self._manifest)
            for segment, part in enumerate(np.split(ids, np.cumsum(lengths)[:-1]))
        )
