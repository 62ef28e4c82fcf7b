"""IndexTTS as a text-to-speech service of Pipecat."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from pipecat.frames.frames import Frame, TTSAudioRawFrame, TTSStoppedFrame
from pipecat.services.settings import TTSSettings
from pipecat.services.tts_service import TextAggregationMode, TTSService

from ..errors import IndexTTSError
from .reply import DEFAULT_URL, IDLE_SECONDS, Gateway


class IndexTTSService(TTSService):
    """Passes each token on as it comes, and leaves it to the server to find the sentences."""

    def __init__(
        self,
        *,
        url: str = DEFAULT_URL,
        api_key: str = "",
        voice: str | None = None,
        language: str | None = None,
        options: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        """Makes the service. `options` are more fields of `session.config`, such as `speed`."""
        kwargs.setdefault("text_aggregation_mode", TextAggregationMode.TOKEN)
        kwargs.setdefault("stop_frame_timeout_s", IDLE_SECONDS)
        settings = TTSSettings(model="indextts", voice=voice, language=language)
        super().__init__(push_text_frames=False, push_start_frame=True, settings=settings, **kwargs)
        self.options = options or {}
        self._gateway = Gateway(url, api_key)
        self._replies: dict[str, tuple[asyncio.Queue[str | None], asyncio.Task[None]]] = {}

    def can_generate_metrics(self) -> bool:
        return True

    def language_to_service_language(self, language: Any) -> str:
        return str(language)

    async def run_tts(self, text: str, context_id: str) -> AsyncGenerator[Frame | None, None]:
        if context_id not in self._replies:
            texts: asyncio.Queue[str | None] = asyncio.Queue()
            self._replies[context_id] = texts, self.create_task(self._speak(context_id, texts))
        self._replies[context_id][0].put_nowait(text)
        await self.start_tts_usage_metrics(text)
        yield None

    async def flush_audio(self, context_id: str | None = None) -> None:
        if context_id in self._replies:
            self._replies[context_id][0].put_nowait(None)

    async def on_audio_context_interrupted(self, context_id: str) -> None:
        if reply := self._replies.pop(context_id, None):
            await self.cancel_task(reply[1])

    async def cleanup(self) -> None:
        for context_id in list(self._replies):
            await self.on_audio_context_interrupted(context_id)
        await super().cleanup()

    async def _speak(self, context_id: str, queue: asyncio.Queue[str | None]) -> None:
        is_written = False

        async def texts() -> AsyncGenerator[str, None]:
            nonlocal is_written
            while (text := await queue.get()) is not None:
                yield text
            is_written = True

        options = {"voice": self._settings.voice, "language": self._settings.language, **self.options}
        try:
            async with aclosing(self._gateway.speak(texts(), self.sample_rate, options)) as parts:
                async for part in parts:
                    if isinstance(part, bytes):
                        frame = TTSAudioRawFrame(part, self.sample_rate, 1, context_id=context_id)
                        await self.append_to_audio_context(context_id, frame)
                    else:
                        await self.add_word_timestamps([(x.text.strip(), x.start) for x in part], context_id)
        except IndexTTSError as error:
            await self.push_error(str(error), error)
            if not is_written:  # The rest of a failed reply is dropped, or each token would begin another.
                async for _ in texts():
                    pass
        del self._replies[context_id]
        await self.append_to_audio_context(context_id, TTSStoppedFrame(context_id=context_id))
        await self.remove_audio_context(context_id)
