"""Turns a clip's features into the conditioning of the talker and the flow model."""

from ..acoustic.regulator import regulate
from ..repository.parts import Repository
from ..tensors import Tensors


class ConditioningEncoders:
    """Runs the semantic, emotion and style encoders, and the graphs that follow them, on one clip."""

    def __init__(self, repository: Repository) -> None:
        self._device = repository.device
        self._semantic = repository.load("semantic_encoder")
        self._emotion = repository.load("emotion_encoder")
        self._style = repository.load("style_encoder")
        self._latents = repository.load("speaker_latents")
        self._quantizer = repository.load("quantizer") if "quantizer" in repository.manifest.graphs else None
        self._regulator = repository.load("length_regulator")

    def encode(self, clip: Tensors, emotion_only: bool) -> Tensors:
        """Returns the conditioning for `clip`, the features that `audio.clip.clip_features` computed."""
        features = {name: tensor[None] for name, tensor in clip.items()}
        # New voices are rare, and their working memory is large, so each run gives it back.
        features |= self._semantic.run(features, release_memory=True)
        results = self._emotion.run(features, release_memory=True)
        if not emotion_only:
            results |= self._style.run(features, release_memory=True)
            results |= self._latents.run(features | results)
            if self._quantizer:
                semantic = self._quantizer.run(features, release_memory=True)["semantic"]
            else:
                semantic = features["w2v_features"]
            results["prompt_condition"] = regulate(self._regulator, semantic, len(clip["prompt_mel"]))
        return {name: self._device.to_host(buffer)[0] for name, buffer in results.items()}
