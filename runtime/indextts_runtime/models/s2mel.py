"""The `s2mel` model turns codes into a mel spectrogram."""

import numpy as np

from ..acoustic.kept_inputs import KeptInputs
from ..acoustic.mel_request import VOICE_INPUTS, MelRequest
from ..acoustic.s2mel import S2Mel
from ..acoustic.timing import frame_count, most_frames
from ..audio.features import BANDS
from ..errors import InvalidInput
from ..gate import ENTRY_MODELS
from ..hosting.interfaces import Host, Reply
from ..hosting.queued_model import QueuedModel
from ..inputs.params import MAX_INT32, FlowParams
from ..tensors import Tensors, read_array, read_number, read_string


class S2MelModel(QueuedModel[MelRequest]):
    """Checks each call, and queues it for the flow solver."""

    def __init__(self, host: Host) -> None:
        self._manifest = host.repository.manifest
        self._kept = KeptInputs(len(ENTRY_MODELS) * host.repository.settings.max_requests)
        stage = S2Mel(host.repository)
        super().__init__(host, stage, self._read_request, "mel", stage.settle)

    def accept(self, inputs: Tensors, reply: Reply) -> None:
        if reply.job:
            inputs = self._kept.completed(reply.job, inputs)
        else:  # Its results are cached under this name, which an outside caller must not choose.
            inputs.pop("voice_id", None)
        super().accept(inputs, reply)

    def _read_request(self, inputs: Tensors) -> MelRequest:
        talker, spec = self._manifest.talker, self._manifest.s2mel
        flow = FlowParams.read(inputs, self._manifest)
        codes = read_array(inputs, "codes", range(1, talker.max_codes + 1))
        if codes.min() < 0 or codes.max() >= spec.codebook:
            raise InvalidInput("codes", f"must be between 0 and {spec.codebook - 1}")
        inputs = {
            "latents": np.zeros((len(codes), 0), np.float32),
            "spoken_mel": np.zeros((0, BANDS), np.float32),
            **inputs,
        }
        context = self._manifest.graphs["flow_context"]
        voice = {name: read_array(inputs, name, *context.shape_of(name)) for name in VOICE_INPUTS}
        if len(voice["prompt_condition"]) != len(voice["prompt_mel"]):
            raise InvalidInput("prompt_condition", "must have as many frames as prompt_mel")
        semantic = len(codes) * spec.frames_per_code
        natural_frames = max(1, frame_count(semantic, flow.duration_factor))
        max_frames = most_frames(semantic, self._manifest.limits.max_duration_factor)
        frames = read_number(inputs, "frames", natural_frames, 1, max_frames)
        first = read_number(inputs, "first", 0, 0, frames - 1)
        return MelRequest(
            codes=codes,
            latents=read_array(inputs, "latents", len(codes), talker.latent_width),
            voice=voice,
            voice_id=read_string(inputs, "voice_id"),
            flow=flow,
            segment=read_number(inputs, "segment", 0, 0, MAX_INT32),
            frames=frames,
            first=first,
            spoken=read_array(inputs, "spoken_mel", range(first + 1), BANDS),
        )
