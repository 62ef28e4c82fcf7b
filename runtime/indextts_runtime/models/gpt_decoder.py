from ..decoder import Decoder
from ..errors import InvalidInput
from ..scheduler import MAX_STEPS_PER_CALL
from ..sequences import Report
from ..tensors import Tensors, read_flag, read_number
from .base import Host
from .decoder_wire import read_prompt, report_tensors


class GptDecoderModel:
    def __init__(self, host: Host) -> None:
        self._manifest = host.repository.manifest
        self._decoder = Decoder(host.repository)
        self._count_steps = host.metric(
            "COUNTER", "indextts_decoder_steps_total", "Decoder steps, each for a whole batch"
        )
        self._count_sequences = host.metric(
            "COUNTER",
            "indextts_decoder_sequence_steps_total",
            "Decoder steps, counted once for each sequence in the batch",
        )

    def __call__(self, inputs: Tensors) -> Tensors:
        return report_tensors(self._act(inputs), self._manifest.talker.latent_width)

    def _act(self, inputs: Tensors) -> Report:
        decoder, sequences = self._decoder, inputs["sequences"].tolist()
        if read_flag(inputs, "release", False):
            return decoder.release(sequences)
        if "text_ids" in inputs:
            if len(sequences) != 1:
                raise InvalidInput("sequences must be one id when a prompt is given")
            return decoder.start(sequences[0], read_prompt(inputs, self._manifest))
        steps, stepped = decoder.steps_taken, decoder.sequences_stepped
        report = decoder.advance(sequences, read_number(inputs, "steps", 1, 1, MAX_STEPS_PER_CALL))
        self._count_steps(decoder.steps_taken - steps)
        self._count_sequences(decoder.sequences_stepped - stepped)
        return report
