"""Turns a voice's features into the conditioning of the talker and the flow model."""

from .repository import Repository
from .s2mel import regulate
from .tensors import Tensors


class SpeakerEncoder:
    def __init__(self, repository: Repository) -> None:
        self._device = device = repository.device
        self._style, self._latents = device.load("style_encoder"), device.load("speaker_latents")
        self._quantizer = device.load("quantizer") if device.has("quantizer") else None
        self._regulator = device.load("length_regulator")

    def __call__(self, clip: Tensors) -> Tensors:
        """Takes `fbank`, `w2v_features` and `prompt_mel`."""
        batch = {name: tensor[None] for name, tensor in clip.items()}
        style = self._style.run(batch)
        semantic = self._quantizer.run(batch)["semantic"] if self._quantizer else batch["w2v_features"]
        results = style | self._latents.run(batch | style)
        results["prompt_condition"] = regulate(self._regulator, semantic, len(clip["prompt_mel"]))
        return {name: self._device.to_host(buffer)[0] for name, buffer in results.items()}
