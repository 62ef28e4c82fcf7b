"""IndexTTS as a text-to-speech plugin of LiveKit Agents."""

from contextlib import aclosing
from typing import Any

from livekit.agents import DEFAULT_API_CONNECT_OPTIONS, APIConnectOptions, APIError, tts, utils
from livekit.agents.types import TimedString

from ..audio.formats import MODEL_RATE
from ..errors import IndexTTSError, InvalidRequest
from .reply import DEFAULT_URL, Gateway

FRAME_MS = 50  # LiveKit holds one frame back, so a short one starts the sound sooner.


class TTS(tts.TTS):
    """`options` are fields of the gateway's `session.config`, such as `voice`, `speed` and `extra_params`."""

    def __init__(
        self, *, url: str = DEFAULT_URL, api_key: str = "", sample_rate: int = MODEL_RATE, **options: Any
    ) -> None:
        capabilities = tts.TTSCapabilities(streaming=True, aligned_transcript=True)
        super().__init__(capabilities=capabilities, sample_rate=sample_rate, num_channels=1)
        self.gateway, self.options = Gateway(url, api_key), options

    @property
    def model(self) -> str:
        return "indextts"

    @property
    def provider(self) -> str:
        return "indextts-triton"

    def update_options(self, **options: Any) -> None:
        """Changes the options, from the next reply on."""
        self.options = self.options | options

    def synthesize(
        self, text: str, *, conn_options: APIConnectOptions = DEFAULT_API_CONNECT_OPTIONS
    ) -> tts.ChunkedStream:
        return self._synthesize_with_stream(text, conn_options=conn_options)

    def stream(
        self, *, conn_options: APIConnectOptions = DEFAULT_API_CONNECT_OPTIONS
    ) -> tts.SynthesizeStream:
        return _Stream(tts=self, conn_options=conn_options)


class _Stream(tts.SynthesizeStream):
    _tts: TTS

    async def _run(self, output_emitter: tts.AudioEmitter) -> None:
        rate, reply_id = self._tts.sample_rate, utils.shortuuid()
        output_emitter.initialize(
            request_id=reply_id,
            sample_rate=rate,
            num_channels=1,
            mime_type="audio/pcm",
            frame_size_ms=FRAME_MS,
            stream=True,
        )
        output_emitter.start_segment(segment_id=reply_id)
        texts = (text if isinstance(text, str) else None async for text in self._input_ch)
        self._mark_started()
        try:
            async with aclosing(self._tts.gateway.speak(texts, rate, self._tts.options)) as parts:
                async for part in parts:
                    if isinstance(part, bytes):
                        output_emitter.push(part)
                    else:
                        words = [TimedString(word.text, word.start, word.end) for word in part]
                        output_emitter.push_timed_transcript(words)
        except IndexTTSError as error:
            raise APIError(str(error), retryable=not isinstance(error, InvalidRequest)) from error
