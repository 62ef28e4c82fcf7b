from .. import metrics
from ..errors import InvalidInput
from ..hosting.interfaces import Host
from ..talker.decoder import Decoder
from ..talker.scheduler import MAX_STEPS_PER_CALL
from ..talker.sequences import DecoderOutput
from ..talker.wire import read_prompt, report_tensors
from ..tensors import Tensors, read_flag, read_number


class GptDecoderModel:
    def __init__(self, host: Host) -> None:
        self._host, self._manifest = host, host.repository.manifest
        self._decoder = Decoder(host.repository)
        self._slots_used = 0
        for metric, value in {
            metrics.SLOTS: self._decoder.slots,
            metrics.SLOTS_USED: 0,
            metrics.STEPS: 0,
            metrics.SEQUENCE_STEPS: 0,
        }.items():
            host.record(metric, value)

    def __call__(self, inputs: Tensors) -> Tensors:
        report = self._act(inputs)
        if self._slots_used != (used := self._decoder.slots - report.free_slots):
            self._slots_used = used
            self._host.record(metrics.SLOTS_USED, used)
        return report_tensors(report, self._manifest.talker.latent_width)

    def _act(self, inputs: Tensors) -> DecoderOutput:
        decoder, sequences = self._decoder, inputs["sequences"].tolist()
        if read_flag(inputs, "release", False):
            return decoder.release(sequences)
        if "text_ids" in inputs:
            if len(sequences) != 1:
                raise InvalidInput("sequences must be one id when a prompt is given")
            return decoder.prefill(sequences[0], read_prompt(inputs, self._manifest))
        steps, stepped = decoder.steps_taken, decoder.sequences_stepped
        report = decoder.decode(sequences, read_number(inputs, "steps", 1, 1, MAX_STEPS_PER_CALL))
        if steps := decoder.steps_taken - steps:
            stepped = decoder.sequences_stepped - stepped
            self._host.record(metrics.STEPS, steps)
            self._host.record(metrics.SEQUENCE_STEPS, stepped)
            self._host.record(metrics.BATCH, stepped / steps)
        return report
