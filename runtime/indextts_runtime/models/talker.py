"""The `talker` model runs the autoregressive loop for all requests at once."""

import threading
import uuid
from collections import deque
from functools import partial

import numpy as np

from .. import metrics
from ..errors import InvalidInput, Unavailable
from ..gate import ClosedReason
from ..hosting.interfaces import Host, Reply
from ..hosting.priority import Priority
from ..inputs.params import MAX_INT32
from ..talker.decoder_tensors import read_prompt
from ..talker.mailboxes import Mailboxes, PendingRead
from ..talker.remote_decoder import RemoteDecoder
from ..talker.scheduler import Scheduler
from ..talker.sequences import Prompt
from ..tensors import Tensors, int32, read_flag, read_number

CLOSE_SECONDS = 2
MAX_OUTSIDE_JOBS = 256
CPU_RIDERS = 3  # On a GPU another row costs a step next to nothing, but on a CPU a listener would feel it.


class TalkerModel:
    """A call with a prompt starts a job. That call and each later one collects codes, segment by segment.

    This is not a decoupled model, because Triton 2.51 frees a decoupled BLS call's tensors without holding
    the interpreter's lock, which crashes the caller under load.
    """

    def __init__(self, host: Host) -> None:
        self._manifest = host.repository.manifest
        is_on_cpu = (host.repository.settings.device or self._manifest.device) == "cpu"
        self._scheduler = Scheduler(RemoteDecoder(host), CPU_RIDERS if is_on_cpu else MAX_INT32)
        self._mailboxes = Mailboxes(
            self._scheduler, partial(host.record, metrics.QUEUE), self._manifest.talker.latent_width
        )
        self._thread = threading.Thread(target=self._scheduler.run, name="scheduler", daemon=True)
        self._thread.start()
        host.record(metrics.QUEUE, 0)

    def accept(self, inputs: Tensors, reply: Reply) -> None:
        if not reply.job:
            self._check_outside_call(inputs)
            self._start(uuid.uuid4().hex, inputs, reply)
        elif read_flag(inputs, "drop", False):
            self._mailboxes.drop(reply.job)
            reply.finish({})
        elif "text_lengths" in inputs:
            self._start(reply.job, inputs, reply)
        else:
            self._mailboxes.collect(reply.job, _pending_read(inputs, reply))

    def close(self) -> None:
        self._scheduler.stop()
        self._thread.join(CLOSE_SECONDS)

    def _check_outside_call(self, inputs: Tensors) -> None:
        """Refuses a job of several answers, as a caller outside the server may never come back."""
        if len(inputs.get("text_lengths", ())) != 1 or inputs.keys() & {"drop", "wanted", "hold"}:
            raise InvalidInput(
                "text_lengths", "must name one segment, with no drop, wanted or hold; or call tts"
            )
        if len(self._mailboxes) >= MAX_OUTSIDE_JOBS:
            raise Unavailable(ClosedReason.FULL.value)

    def _start(self, job: str, inputs: Tensors, reply: Reply) -> None:
        read = _pending_read(inputs, reply)
        self._mailboxes.start(job, self._read_prompts(inputs), read)

    def _read_prompts(self, inputs: Tensors) -> deque[Prompt]:
        ids, lengths = inputs.get("text_ids", int32()), inputs["text_lengths"]
        if len(lengths) == 0 or lengths.sum() != len(ids):
            raise InvalidInput("text_lengths", "must add up to the length of text_ids")
        if len(inputs.get("cast", lengths)) != len(lengths):
            raise InvalidInput("cast", "must have a row for each segment")
        return deque(
            read_prompt(
                inputs | self._cast(inputs, segment) | {"text_ids": segment_ids, "segment": int32(segment)},
                self._manifest,
            )
            for segment, segment_ids in enumerate(np.split(ids, np.cumsum(lengths)[:-1]))
        )

    def _cast(self, inputs: Tensors, segment: int) -> Tensors:
        """Returns one segment's share of a scene's inputs."""
        if "cast" not in inputs:
            return {}
        speaker, emotion, language = inputs["cast"][segment].tolist()
        rows, width = self._manifest.talker.speaker_rows, self._manifest.talker.width
        return {
            "speaker_latents": inputs.get("speaker_latents", int32())[speaker * rows :][:rows],
            "emotion": inputs.get("emotion", int32())[emotion * width :][:width],
            "language": int32(language),
        }


def _pending_read(inputs: Tensors, reply: Reply) -> PendingRead:
    return PendingRead(
        reply,
        wanted=read_number(inputs, "wanted", MAX_INT32, 0, MAX_INT32),
        segments_ahead=read_number(inputs, "ahead", 0, 0, MAX_INT32),
        then_hold=read_flag(inputs, "hold", False),
        priority=Priority.read(inputs, reply.job),
    )
