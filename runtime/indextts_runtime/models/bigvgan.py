from ..tensors import Tensors
from ..vocoder import Vocoder
from .base import Host


class BigVganModel:
    def __init__(self, host: Host) -> None:
        self._vocoder = Vocoder(host.repository)

    def __call__(self, inputs: Tensors) -> Tensors:
        return {"audio": self._vocoder.render(inputs["mel"])}
