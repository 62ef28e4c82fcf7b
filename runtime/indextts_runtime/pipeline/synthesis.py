"""Turns one request into chunks of audio. `Synthesizer.chunks` is the whole path, step by step."""

from collections import deque
from collections.abc import Iterator

from ..acoustic import timing
from ..hosting.interfaces import Host
from ..inputs.request import Request
from .chunking import AudioPiece, Chunker, render_whole
from .conditioning import Conditioner
from .context import RequestContext
from .remote_stages import RemoteSegment, prepare_text, start_talker
from .response import Chunk, ResponseBuilder


class Synthesizer:
    """Drives the inner models for the requests of `tts` and `tts_stream`, each on its own thread."""

    def __init__(self, host: Host) -> None:
        self._manifest = host.repository.manifest
        self._conditioner = Conditioner(host)

    def chunks(self, context: RequestContext, request: Request) -> Iterator[Chunk]:
        # 1. Normalise the text, and split it into segments of token ids.
        text = prepare_text(context, request)

        # 2. Encode the voice, or find it in the cache, and blend the emotion.
        conditioning = self._conditioner.condition(context, request)
        response = ResponseBuilder(context, request, text, conditioning)

        # 3. Give the talker every segment. Later ones decode while earlier ones are rendered.
        cuts_segments = context.streams and _can_cut_segments(request)
        segments = start_talker(context, request, text, conditioning, pause_after_first=cuts_segments)

        # 4. With a target length, wait for all the codes, and choose the pace that meets it.
        if request.target_seconds:
            self._fit_to_target(segments, request.target_seconds, request.sampling.seed, response)

        # 5. Render each segment's codes as mel and then as audio, whole or piece by piece.
        chunker = Chunker(self._manifest.s2mel, request.flow.duration_factor, request.first_chunk_ms)
        while segments:
            segment = segments.popleft()  # Taking it off the queue lets its latents be freed afterwards.
            pieces = chunker.pieces(segment) if cuts_segments else [self._render_whole(segment, request)]

            # 6. Add fades and pauses, and describe what was spoken.
            for piece in pieces:
                yield response.add(segment, piece)

    def _fit_to_target(
        self, segments: deque[RemoteSegment], seconds: float, seed: int, response: ResponseBuilder
    ) -> None:
        frames_per_code = self._manifest.s2mel.frames_per_code
        semantic_frames = [segment.decode() * frames_per_code for segment in segments]
        mel_frames, padding = timing.fit_to_duration(
            semantic_frames, response.silent_samples, seconds, seed, self._manifest.limits.max_duration_factor
        )
        for segment, frames in zip(segments, mel_frames, strict=True):
            segment.fitted_frames = frames
        natural_frames = max(1, timing.frame_count(sum(semantic_frames)))
        response.note_fit(duration_factor=sum(mel_frames) / natural_frames, padding_samples=padding)

    def _render_whole(self, segment: RemoteSegment, request: Request) -> AudioPiece:
        codes = segment.decode()
        frames = segment.fitted_frames
        if frames is None:
            semantic_frames = codes * self._manifest.s2mel.frames_per_code
            frames = timing.frame_count(semantic_frames, request.flow.duration_factor)
        return render_whole(segment, codes, frames)


def _can_cut_segments(request: Request) -> bool:
    """Says whether audio can be sent before its segment has ended.

    A beam search has no codes until its end, and a target length gives no pace until then.
    """
    return not (request.stream_by_segment or request.sampling.num_beams > 1 or request.target_seconds)
