import threading
from collections import deque

import numpy as np

from ..errors import InvalidInput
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


class TalkerModel:
    def __init__(self, host: Host) -> None:
        self._manifest = host.repository.manifest
        self._scheduler = Scheduler(RemoteDecoder(host))
        self._thread = threading.Thread(target=self._scheduler.run, name="scheduler", daemon=True)
        self._thread.start()

    def accept(self, inputs: Tensors, reply: Reply) -> None:
        if read_flag(inputs, "drop", False):
            self._scheduler.drop(reply.job)
            reply.finish()
            return

        def on_segment(segment: int, parts: list[Progress]) -> None:
            reply.send(
                {
                    "segment": int32(segment),
                    "codes": np.concatenate([part.codes for part in parts]),
                    "latents": np.concatenate([part.latents for part in parts]),
                    "finish_reason": strings(parts[-1].finish_reason),
                }
            )

        def on_end(error: Exception | None) -> None:
            if error:
                reply.fail(error)
            else:
                reply.finish()

        self._scheduler.submit(Job(reply.job, self._prompts(inputs), on_segment, on_end))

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
