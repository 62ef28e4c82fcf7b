"""Exports Chatterbox's flow encoder: maps its tensors' official names, and describes its graph."""

from functools import partial

from indextts_runtime.companions.flow_encoder import GRAPH

from ..checkpoint.names import POSITION_LAYER, under
from ..checkpoint.tensor_file import TensorFile
from ..checkpoint.weights import Table, load
from ..errors import ExportError
from ..graphs.graph import Axis, Graph, floats, integers, listed
from ..networks.flow_encoder import FlowEncoder, FlowEncoderSize
from .recipe import Recipe

MODEL = "chatterbox_flow_encoder"
# The runtime reads these from the graph's profiles in the manifest. Attention's scores grow with the square
# of the length, so a full batch needs half as much memory as the longest utterance does alone.
MAX_TOKENS = 2048
MAX_BATCH = 8
MAX_BATCHED_TOKENS = 512
NAMES: Table = {
    "tokens": "flow.input_embedding",
    "speaker": "flow.spk_embed_affine_layer",
    "mu": "flow.encoder_proj",
    **under(
        "",
        "flow.encoder.",
        {
            "token_entry.project": "embed.out.0",
            "token_entry.norm": "embed.out.1",
            "ahead": "pre_lookahead_layer.conv1",
            "behind": "pre_lookahead_layer.conv2",
            **under("token_layers.#.", "encoders.{}.", POSITION_LAYER),
            "smooth": "up_layer.conv",
            "frame_entry.project": "up_embed.out.0",
            "frame_entry.norm": "up_embed.out.1",
            **under("frame_layers.#.", "up_encoders.{}.", POSITION_LAYER),
            "norm": "after_norm",
        },
    ),
}


def load_encoder(file: TensorFile) -> FlowEncoder:
    """Loads the encoder. Every release has the same dimensions, so none is taken from the file."""
    size = FlowEncoderSize()
    for stack, layers in {"encoders": size.token_layers, "up_encoders": size.frame_layers}.items():
        if file.count(f"flow.encoder.{stack}.") > layers:
            raise ExportError(
                f"{file.path}: 'flow.encoder.{stack}' has more than Chatterbox's {layers} layers"
            )
    return load(partial(FlowEncoder, size), (file, NAMES))


def load_graphs(file: TensorFile) -> tuple[list[Graph], dict[str, int]]:
    size = FlowEncoderSize()
    requests = Axis("requests", examples=(2, 1, 3), limits=(1, 1, 1))
    # One check has a sentence's length: attention over a few tokens hides the cost of rounding its scores.
    tokens = Axis("tokens", examples=(9, 1, 100), limits=(1, 375, MAX_TOKENS))
    inputs = {
        "tokens": integers(0, size.tokens, requests, tokens),
        "lengths": listed([[9, 4], [1], [100, 1, 60]], requests),
        "speaker_embedding": floats(requests, size.speaker),
    }
    batched = {"requests": (1, 4, MAX_BATCH), "tokens": (1, 375, MAX_BATCHED_TOKENS)}
    graph = Graph(GRAPH, [MODEL], load_encoder(file), inputs, ["mu", "speaker"], profiles=({}, batched))
    return [graph], {"tokens": size.tokens}


CHATTERBOX = Recipe(
    model=MODEL,
    repository="ResembleAI/chatterbox",
    files=("s3gen.safetensors", "s3gen_meanflow.safetensors", "s3gen.pt"),
    prefixes=("flow.input_embedding.", "flow.spk_embed_affine_layer.", "flow.encoder"),
    load=load_graphs,
    workspace_mb=3500,  # The longest utterance takes 3,200 MB on a CPU.
)
