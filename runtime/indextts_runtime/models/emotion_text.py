"""The `emotion_text` model turns a description in words into eight emotion weights."""

from functools import cached_property, lru_cache

from ..emotion.from_text import QWEN, EmotionReader
from ..errors import InvalidInput, RequestError, SetupError
from ..hosting.interfaces import Host
from ..inputs.params import MAX_EMO_TEXT_CHARACTERS
from ..tensors import Tensors, float32, read_string

CACHED_DESCRIPTIONS = 1024


class EmotionTextModel:
    """Loads Qwen and torch on its first call, so a server that gets none pays nothing for them."""

    def __init__(self, host: Host) -> None:
        self._repository = host.repository
        self._weights = lru_cache(CACHED_DESCRIPTIONS)(lambda description: self._reader.weights(description))

    @cached_property
    def _reader(self) -> EmotionReader:
        return EmotionReader(self._repository.root / QWEN, self._repository.settings.emotion_device)

    def __call__(self, inputs: Tensors) -> Tensors:
        description = read_string(inputs, "emo_text")
        if len(description) > MAX_EMO_TEXT_CHARACTERS:
            raise InvalidInput("emo_text", f"may have at most {MAX_EMO_TEXT_CHARACTERS:,} characters")
        try:
            return {"emo_vector": float32(*self._weights(description))}
        except SetupError as error:
            raise RequestError(str(error)) from error
