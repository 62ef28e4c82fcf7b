"""The `bigvgan` model turns a mel spectrogram into a waveform."""

from ..acoustic.timing import most_frames
from ..acoustic.vocoder import Vocoder, VocoderRequest
from ..audio.features import BANDS
from ..hosting.interfaces import Host
from ..hosting.queued_model import QueuedModel
from ..tensors import Tensors, read_array, read_number


class BigVganModel(QueuedModel[VocoderRequest]):
    """Checks each call, and queues it for the vocoder."""

    def __init__(self, host: Host) -> None:
        manifest = host.repository.manifest
        semantic_frames = manifest.talker.max_codes * manifest.s2mel.frames_per_code
        self._max_frames = most_frames(semantic_frames, manifest.limits.max_duration_factor)
        super().__init__(host, Vocoder(host.repository), self._read_request, "audio")

    def _read_request(self, inputs: Tensors) -> VocoderRequest:
        mel = read_array(inputs, "mel", range(1, self._max_frames + 1), BANDS)
        first = read_number(inputs, "first", 0, 0, len(mel) - 1)
        return VocoderRequest(mel, first, read_number(inputs, "end", len(mel), first + 1, len(mel)))
