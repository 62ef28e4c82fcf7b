"""The `chatterbox_flow_encoder` model serves Chatterbox's flow encoder behind Triton's dynamic batcher."""

from ..companions.flow_encoder import GRAPH, FlowEncoder, Utterance
from ..hosting.interfaces import Host
from ..tensors import Tensors, check_range, read_array


class FlowEncoderModel:
    """Checks each row of a request, and hands the rows of all requests to the encoder together."""

    def __init__(self, host: Host) -> None:
        manifest = host.optional_part.manifest
        self._spec, self._vocabulary_size = manifest.graphs[GRAPH], manifest.sizes["tokens"]
        self._encoder = FlowEncoder(host.optional_part)

    def read(self, inputs: Tensors, wanted: set[str]) -> Utterance:
        tokens = read_array(inputs, "tokens", *self._spec.shape_of("tokens"))
        embedding = read_array(inputs, "speaker_embedding", *self._spec.shape_of("speaker_embedding"))
        check_range(tokens, "tokens", 0, self._vocabulary_size - 1)
        return Utterance(tokens, embedding)

    def run(self, rows: list[Utterance]) -> list[Tensors]:
        return self._encoder.run(rows)
