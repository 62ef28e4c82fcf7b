"""The `gpt_decoder` model holds GPT-2, its KV cache and its sampler. Only `talker` may call it."""

import time

from .. import metrics
from ..errors import InvalidInput
from ..hosting.interfaces import Host
from ..hosting.shared_number import SharedNumber
from ..talker.decoder import Decoder
from ..talker.decoder_tensors import output_tensors, read_prompt
from ..talker.scheduler import MAX_STEPS_PER_CALL, RECALL
from ..talker.sequences import DecoderOutput
from ..tensors import Tensors, read_flag, read_number

REPORT_SECONDS = 0.25


class GptDecoderModel:
    """Tells from a call's inputs whether it is a release, a prefill or a decode, and reports the metrics."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._manifest = host.repository.manifest
        self._decoder = Decoder(host.repository)
        self._reported_steps = self._reported_sequence_steps = 0
        self._reported_at = 0.0
        self._recall = SharedNumber(RECALL)
        host.record(metrics.SLOTS, self._decoder.slots)
        for metric in (metrics.SLOTS_USED, metrics.SLOTS_WAITING, metrics.STEPS, metrics.SEQUENCE_STEPS):
            host.record(metric, 0)

    def __call__(self, inputs: Tensors) -> Tensors:
        sequences = inputs["sequences"].tolist()
        if read_flag(inputs, "release", False):
            output = self._decoder.release(sequences)
        elif "text_ids" in inputs:
            output = self._prefill(sequences, inputs)
        else:
            steps = read_number(inputs, "steps", 1, 1, MAX_STEPS_PER_CALL)
            output = self._decoder.decode(sequences, steps, self._recall.get)
        self._report(self._decoder.slots - output.free_slots)
        return output_tensors(output, self._manifest.talker.latent_width)

    def _prefill(self, sequences: list[int], inputs: Tensors) -> DecoderOutput:
        if len(sequences) != 1:
            raise InvalidInput("sequences", "must be one id when a prompt is given")
        return self._decoder.prefill(sequences[0], read_prompt(inputs, self._manifest))

    def _report(self, slots_used: int) -> None:
        """The card waits during a report, so steps are reported only now and then, and when it is idle."""
        self._host.record(metrics.SLOTS_USED, slots_used)
        self._host.record(metrics.SLOTS_WAITING, self._decoder.waiting_slots)
        steps = self._decoder.steps_taken - self._reported_steps
        if not steps:
            self._reported_at = time.monotonic()
        elif not slots_used or time.monotonic() - self._reported_at > REPORT_SECONDS:
            sequence_steps = self._decoder.sequences_stepped - self._reported_sequence_steps
            self._host.record(metrics.STEPS, steps)
            self._host.record(metrics.SEQUENCE_STEPS, sequence_steps)
            self._host.record(metrics.BATCH, sequence_steps / steps)
            self._reported_steps += steps
            self._reported_sequence_steps += sequence_steps
            self._reported_at = time.monotonic()
