"""The `gpt_decoder` model holds GPT-2, its KV cache and its sampler. Only `talker` may call it."""

from .. import metrics
from ..errors import InvalidInput
from ..hosting.interfaces import Host
from ..talker.decoder import Decoder
from ..talker.decoder_tensors import output_tensors, read_prompt
from ..talker.scheduler import MAX_STEPS_PER_CALL
from ..talker.sequences import DecoderOutput
from ..tensors import Tensors, read_flag, read_number


class GptDecoderModel:
    """Tells from a call's inputs whether it is a release, a prefill or a decode, and reports the metrics."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._manifest = host.repository.manifest
        self._decoder = Decoder(host.repository)
        self._slots_used = 0
        host.record(metrics.SLOTS, self._decoder.slots)
        for metric in (metrics.SLOTS_USED, metrics.STEPS, metrics.SEQUENCE_STEPS):
            host.record(metric, 0)

    def __call__(self, inputs: Tensors) -> Tensors:
        sequences = inputs["sequences"].tolist()
        if read_flag(inputs, "release", False):
            output = self._decoder.release(sequences)
        elif "text_ids" in inputs:
            output = self._prefill(sequences, inputs)
        else:
            output = self._decode(sequences, read_number(inputs, "steps", 1, 1, MAX_STEPS_PER_CALL))

        slots_used = self._decoder.slots - output.free_slots
        if slots_used != self._slots_used:
            self._slots_used = slots_used
            self._host.record(metrics.SLOTS_USED, slots_used)
        return output_tensors(output, self._manifest.talker.latent_width)

    def _prefill(self, sequences: list[int], inputs: Tensors) -> DecoderOutput:
        if len(sequences) != 1:
            raise InvalidInput("sequences", "must be one id when a prompt is given")
        return self._decoder.prefill(sequences[0], read_prompt(inputs, self._manifest))

    def _decode(self, sequences: list[int], max_steps: int) -> DecoderOutput:
        steps_before = self._decoder.steps_taken
        sequence_steps_before = self._decoder.sequences_stepped
        output = self._decoder.decode(sequences, max_steps)
        steps = self._decoder.steps_taken - steps_before
        sequence_steps = self._decoder.sequences_stepped - sequence_steps_before
        if steps:
            self._host.record(metrics.STEPS, steps)
            self._host.record(metrics.SEQUENCE_STEPS, sequence_steps)
            self._host.record(metrics.BATCH, sequence_steps / steps)
        return output
