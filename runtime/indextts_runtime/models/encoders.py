from ..speaker import SpeakerEncoder
from ..tensors import Tensors
from .base import Host


class GraphModel:
    """A model that is one graph, run on one item."""

    graph: str

    def __init__(self, host: Host) -> None:
        self._device = host.repository.device
        self._engine = self._device.load(self.graph)

    def __call__(self, inputs: Tensors) -> Tensors:
        outputs = self._engine.run({name: tensor[None] for name, tensor in inputs.items()})
        return {name: self._device.to_host(buffer)[0] for name, buffer in outputs.items()}


class SemanticEncoderModel(GraphModel):
    graph = "semantic_encoder"


class EmotionEncoderModel(GraphModel):
    graph = "emotion_encoder"


class SpeakerEncoderModel:
    def __init__(self, host: Host) -> None:
        self._encode = SpeakerEncoder(host.repository)

    def __call__(self, inputs: Tensors) -> Tensors:
        return self._encode(inputs)
