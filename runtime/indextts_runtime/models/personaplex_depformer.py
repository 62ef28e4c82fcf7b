"""The `personaplex_depformer` model serves PersonaPlex's depformer behind Triton's dynamic batcher."""

import secrets

import numpy as np

from ..companions.depformer import STREAMS, Depformer, Frame
from ..hosting.interfaces import Host
from ..inputs.params import MAX_INT32, MAX_SEED
from ..talker.search import GREEDY_BELOW
from ..tensors import Tensors, check_range, read_array, read_flag, read_number

NO_TOKEN = -1  # It is embedded as zeros.
MAX_HIDDEN = 65504  # This is the largest float16. A real hidden state is normalised, and far smaller.


class DepformerModel:
    """Checks each row of a call as one frame, and hands the frames of all calls to the depformer."""

    def __init__(self, host: Host) -> None:
        self._depformer = Depformer(host.optional_part)
        self._text_tokens = host.optional_part.manifest.sizes["text_tokens"]

    def read(self, inputs: Tensors, wanted: set[str]) -> Frame:
        codes = self._depformer.codes
        hidden = read_array(inputs, "transformer_hidden", self._depformer.hidden_width)
        check_range(hidden, "transformer_hidden", -MAX_HIDDEN, MAX_HIDDEN)
        check_range(inputs["audio_provided"], "audio_provided", 0, 1)
        target, provided = inputs["audio_target"], inputs["audio_provided"] == 1
        # Each vocabulary is followed by its start token.
        check_range(target[provided], "audio_target, where provided,", NO_TOKEN, codes)
        temperature = read_number(inputs, "temperature", 0.8, 0, 100)
        top_k = read_number(inputs, "top_k", 250, 0, MAX_INT32) or codes
        greedy = temperature < GREEDY_BELOW or not read_flag(inputs, "do_sample", True)
        seed = read_number(inputs, "seed", secrets.randbelow(MAX_SEED + 1), 0, MAX_SEED)
        return Frame(
            text_token=read_number(inputs, "text_token", 0, NO_TOKEN, self._text_tokens),
            hidden=hidden,
            target=target,
            provided=provided,
            temperature=1 if greedy else temperature,
            top_k=1 if greedy else top_k,
            draws=np.random.RandomState(seed).random_sample(STREAMS).astype(np.float32),
            wants_logits="logits" in wanted,
        )

    def run(self, rows: list[Frame]) -> list[Tensors]:
        return self._depformer.run(rows)
