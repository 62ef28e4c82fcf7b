from itertools import chain

import numpy as np

from ..tensors import Tensors, int32, read_flag, read_number, read_string, strings
from ..text.frontend import TextFrontend
from .base import Host


class TextFrontendModel:
    def __init__(self, host: Host) -> None:
        self._frontend = TextFrontend(host.repository)
        self._max_tokens = host.repository.manifest.text.max_tokens

    def __call__(self, inputs: Tensors) -> Tensors:
        script = self._frontend.prepare(
            read_string(inputs, "text"),
            read_string(inputs, "lang", "auto"),
            read_number(
                inputs, "max_text_tokens_per_segment", min(120, self._max_tokens), 1, self._max_tokens
            ),
            read_flag(inputs, "text_normalization", True),
        )
        segments = script.segments
        return {
            "text_ids": np.fromiter(chain.from_iterable(segment.ids for segment in segments), np.int32),
            "text_lengths": int32(*(len(segment.ids) for segment in segments)),
            "language": int32(script.language_row),
            "pauses": int32(*script.pauses),
            "typed": strings(*(segment.text for segment in segments)),
            "spoken": strings(*(segment.spoken for segment in segments)),
            "warnings": strings(*script.warnings),
        }
