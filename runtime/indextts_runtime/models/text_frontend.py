"""The `text_frontend` model, which normalises a text, splits it into segments and tokenises them."""

from itertools import chain

import numpy as np

from .. import metrics
from ..errors import InvalidInput
from ..hosting.interfaces import Host, Reply
from ..hosting.lanes import Call, Lanes
from ..hosting.outside_calls import OutsideCalls
from ..inputs.values import read_input
from ..tensors import Tensors, int32, read_flag, read_string, strings
from ..text.scene.reader import open_reader

LANE_SECONDS = (0.1, 0.5, 2.5, 60)
LONG_TEXT_BYTES = 4000  # With more, a text and its glossary would seldom be done in the first lane.
LIMIT = "max_text_tokens_per_segment"


class TextFrontendModel:
    """Reads texts in worker processes, so that none waits for a much slower one, and any can be stopped."""

    def __init__(self, host: Host) -> None:
        # The workers share what is loaded now, and no lane has time to load it.
        self._reader = open_reader(host.repository)
        self._manifest = host.repository.manifest
        self._outside = OutsideCalls(host, metrics.CALLS_PENDING, metrics.CALLS)
        too_slow = InvalidInput("text", f"takes over {LANE_SECONDS[-1]} s to read; send it in parts")
        self._lanes = Lanes(self._answer, LANE_SECONDS, too_slow)

    def accept(self, inputs: Tensors, reply: Reply) -> None:
        if reply.job and read_flag(inputs, "drop", False):
            self._lanes.drop(reply.job)
            reply.finish({})
            return
        sizes = {name: len(array[0]) for name, array in inputs.items() if array.dtype == object}
        is_long = sizes.get("text", 0) + sizes.get("glossary", 0) > LONG_TEXT_BYTES
        reply = self._outside.admit(inputs, reply, kind="long" if is_long else "short")
        self._lanes.submit(Call(inputs, reply, sum(sizes.values()), lane=int(is_long)))

    def close(self) -> None:
        self._lanes.close()

    def _answer(self, inputs: Tensors) -> Tensors:
        return self._split(inputs) if "split" in inputs else self._prepare(inputs)

    def _read_texts(self, inputs: Tensors, *names: str) -> list[str]:
        return [read_input(inputs, name, self._manifest) or "" for name in names]

    def _split(self, inputs: Tensors) -> Tensors:
        text, language, glossary, before = self._read_texts(inputs, "text", "lang", "glossary", "text_before")
        unit, is_whole = read_string(inputs, "split"), read_flag(inputs, "is_whole", False)
        found = self._reader.sentence_ends(text, language, glossary, before, unit, is_whole)
        return {
            "ends": int32(*found.ends),
            "shown": strings(*found.shown),
            "is_finished": np.array([found.is_finished]),
        }

    def _prepare(self, inputs: Tensors) -> Tensors:
        text, language = self._read_texts(inputs, "text", "lang")
        limit = read_input(inputs, LIMIT, self._manifest) if LIMIT in inputs else None
        normalize = read_input(inputs, "text_normalization", self._manifest)
        glossary, before, after = self._read_texts(inputs, "glossary", "text_before", "text_after")
        transcribe = read_flag(inputs, "transcribe", False)
        scene = self._reader.prepare(text, language, limit, normalize, glossary, before, after, transcribe)
        segments = scene.segments
        outputs = {
            "text_ids": np.fromiter(chain.from_iterable(segment.ids for segment in segments), np.int32),
            "text_lengths": int32(*(len(segment.ids) for segment in segments)),
            "language": int32(scene.roles[0].language_row),
            "pauses": int32(*scene.pauses),
            "typed": strings(*scene.typed),
            "spoken": strings(*(segment.spoken for segment in segments)),
            "shown": strings(*scene.shown),
            "lang_code": strings(scene.roles[0].language),
            "warnings": strings(*scene.warnings),
        }
        if transcribe:
            outputs["transcripts"] = strings(*(each.encode() for each in scene.transcripts))
        if scene.is_directed:
            outputs["roles"] = strings(*(role.encode() for role in scene.roles))
        return outputs
