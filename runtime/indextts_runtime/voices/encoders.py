"""Turns a clip's features into the conditioning of the talker and the flow model."""

from ..acoustic.regulator import regulate
from ..repository.parts import Repository
from ..tensors import Tensors


class ConditioningEncoders:
    def __init__(self, repository: Repository) -> None:
        self._device, load = repository.device, repository.load
        self._semantic, self._emotion = load("semantic_encoder"), load("emotion_encoder")
        self._style, self._latents = load("style_encoder"), load("speaker_latents")
        self._quantizer = load("quantizer") if "quantizer" in repository.manifest.graphs else None
        self._regulator = load("length_regulator")

    def encode(self, clip: Tensors, emotion_only: bool) -> Tensors:
        """Takes what `audio.clip.clip_features` gives."""
        known = {name: tensor[None] for name, tensor in clip.items()}
        # New voices are rare, and their working memory is large, so each run gives it back.
        known |= self._semantic.run(known, release_memory=True)
        results = self._emotion.run(known, release_memory=True)
        if not emotion_only:
            results |= self._style.run(known, release_memory=True)
            results |= self._latents.run(known | results)
            semantic = (
                self._quantizer.run(known, release_memory=True)["semantic"]
                if self._quantizer
                else known["w2v_features"]
            )
            results["prompt_condition"] = regulate(self._regulator, semantic, len(clip["prompt_mel"]))
        return {name: self._device.to_host(buffer)[0] for name, buffer in results.items()}
