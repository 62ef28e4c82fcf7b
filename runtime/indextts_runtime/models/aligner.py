"""The `aligner` model tells when each word of a text is said in some audio, and how surely."""

from ..aligner.listener import Alignment, Listener
from ..audio.features import SAMPLE_RATE
from ..errors import InvalidInput
from ..hosting.interfaces import Host
from ..hosting.queued_model import QueuedModel
from ..tensors import Tensors, read_array, read_string
from ..text.frontend import MAX_CHARACTERS
from ..text.languages import guess_language
from ..text.segment.words import WORD

MAX_SECONDS = 300  # The longest segment, at the slowest pace, has half as much.


class AlignerModel(QueuedModel[Alignment]):
    """Checks each call, and queues it for Whisper."""

    def __init__(self, host: Host) -> None:
        self._listener = Listener(host.optional_part)
        super().__init__(host, self._listener, self._read_request)

    def _read_request(self, inputs: Tensors) -> Alignment:
        audio = read_array(inputs, "audio", range(1, MAX_SECONDS * SAMPLE_RATE + 1))
        text, language = read_string(inputs, "text"), read_string(inputs, "lang", "auto").lower()
        if len(text) > MAX_CHARACTERS or not WORD.search(text):
            raise InvalidInput("text", f"must hold a word, and at most {MAX_CHARACTERS:,} characters")
        return self._listener.prepare(audio, text, guess_language(text) if language == "auto" else language)
