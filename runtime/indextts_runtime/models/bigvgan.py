from ..audio.features import BANDS
from ..tensors import Tensors, read_array, read_number
from ..timing import most_frames
from ..vocoder import Stretch, Vocoder
from .base import Host
from .batched import BatchedModel


class BigVganModel(BatchedModel[Stretch]):
    def __init__(self, host: Host) -> None:
        manifest = host.repository.manifest
        self._longest = most_frames(manifest.talker.max_codes * manifest.s2mel.frames_per_code)
        super().__init__(host, Vocoder(host.repository), self._stretch, "audio")

    def _stretch(self, inputs: Tensors) -> Stretch:
        mel = read_array(inputs, "mel", range(1, self._longest + 1), BANDS)
        first = read_number(inputs, "first", 0, 0, len(mel) - 1)
        return Stretch(mel, first, read_number(inputs, "end", len(mel), first + 1, len(mel)))
