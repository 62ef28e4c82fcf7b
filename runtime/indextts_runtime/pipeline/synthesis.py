"""Turns one request into chunks of audio. `Synthesizer.chunks` is the whole path, step by step."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from indextts_protocol.errors import Reason

from ..acoustic import timing
from ..aligner import layout
from ..errors import InvalidInput
from ..hosting.interfaces import Host
from ..inputs.request import Request
from ..manifest.manifests import OPTIONAL_MANIFEST_NAME
from .admission import Admission
from .alignment import Alignment, align
from .chunking import AudioPiece, Chunker, render_whole
from .conditioning import Conditioner, Conditioning
from .context import RequestContext
from .cuts import AUTO, Cuts, Doubling, Listed, Paced
from .late_words import with_late_words
from .remote_stages import RemoteSegment, TokenizedText, prepare_text, start_retake, start_talker
from .response import Chunk, ResponseBuilder, silent_chunk
from .takes import Take, best_take, derived_seed


class Synthesizer:
    """Drives the inner models for the requests of `tts` and `tts_stream`, each on its own thread."""

    def __init__(self, host: Host, conditioner: Conditioner, admission: Admission) -> None:
        self._manifest = host.repository.manifest
        self._aligner = host.repository.root / layout.MODEL / OPTIONAL_MANIFEST_NAME
        self._conditioner, self._admission = conditioner, admission

    def chunks(self, context: RequestContext, request: Request) -> Iterator[Chunk]:
        if request.needs_aligner and not self._aligner.exists():
            raise InvalidInput(
                "word_timestamps" if request.word_timestamps else "max_takes",
                "needs the aligner, which this repository lacks. "
                "Export again with --aligner (ALIGNER=1 for make and compose)",
                Reason.MODEL_NOT_EXPORTED,
            )

        # 1. Normalise the text, and split it into segments of token ids.
        try:
            text = prepare_text(context, request)
        except InvalidInput as error:
            is_wordless = error.reason == Reason.NOTHING_TO_SPEAK and request.text.strip()
            if is_wordless and request.parameters.allow_silence:
                return iter([silent_chunk(request)])
            raise

        # 2. Encode the voice, or find it in the cache, and blend the emotion.
        conditioning = self._conditioner.condition(context, request)
        renderer = SegmentRenderer(context, request, text, conditioning, self._manifest.s2mel.frames_per_code)
        response = ResponseBuilder(context, request, text, conditioning)

        # 3. Give the talker every segment. Later ones decode while earlier ones are rendered.
        #    A live stream then waits for its turn, while its first segment decodes in spare time.
        cuts = self._cuts(context, request, conditioning)
        segments = start_talker(context, request, text, conditioning, pause_after_first=bool(cuts))
        if context.listener:
            self._admission.wait_for_turn(context, meanwhile=segments[0].begin)

        # 4. With a target length, wait for all the codes, and choose the pace that meets it.
        if request.target_seconds:
            if request.max_takes > 1:
                segments = deque(renderer.best_take(segment).segment for segment in segments)
            self._fit_to_target(segments, request.target_seconds, request.sampling.seed, response)

        # 5. Render each segment's codes as mel and then as audio: whole, piece by piece, or in several takes.
        # 6. Add fades and pauses, and describe what was spoken.
        if request.max_takes > 1 and not request.target_seconds:
            return renderer.checked_chunks(segments, response)
        chunker = Chunker(self._manifest.s2mel, request.flow.duration_factor, cuts) if cuts else None
        chunks = renderer.chunks(segments, response, chunker)
        return with_late_words(chunks, renderer.align) if request.word_timestamps else chunks

    def _cuts(self, context: RequestContext, request: Request, conditioning: Conditioning) -> Cuts | None:
        """A caller's own seed must repeat the audio, so with one the clock decides only on request."""
        if not context.listener or not _can_cut_segments(request):
            return None
        if request.cuts not in ("", AUTO):
            return Listed(request.cuts)
        if request.has_own_seed and not request.cuts:
            return Doubling(request.first_chunk_ms, request.parameters.in_reply)
        prompt_frames = 0 if self._manifest.s2mel.prompt_every else len(conditioning.voice["prompt_mel"])
        return Paced(request.first_chunk_ms, context.listener, self._admission.capacity, prompt_frames)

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


class SegmentRenderer:
    """Renders one request's segments. Each leaves its queue first, so that its latents are freed after it."""

    def __init__(
        self,
        context: RequestContext,
        request: Request,
        text: TokenizedText,
        conditioning: Conditioning,
        frames_per_code: int,
    ) -> None:
        self._context, self._request, self._text = context, request, text
        self._conditioning, self._frames_per_code = conditioning, frames_per_code

    def chunks(
        self, segments: deque[RemoteSegment], response: ResponseBuilder, chunker: Chunker | None
    ) -> Iterator[Chunk]:
        while segments:
            segment = segments.popleft()
            for piece in chunker.pieces(segment) if chunker else [self._render_whole(segment)]:
                yield response.add(segment, piece)

    def checked_chunks(self, segments: deque[RemoteSegment], response: ResponseBuilder) -> Iterator[Chunk]:
        """Yields each segment's best take. It was aligned before it is sent, so its words come with it."""
        while segments:
            take = self.best_take(segments.popleft())
            chunk = response.add(take.segment, take.piece)
            words = take.alignment.words(chunk.current_segment["start"])
            yield replace(chunk, words=words) if self._request.word_timestamps else chunk

    def best_take(self, first: RemoteSegment) -> Take:
        def make(number: int) -> Take:
            segment = first
            if number:
                seed = derived_seed(self._request.sampling.seed, first.index, number)
                segment = start_retake(
                    self._context, self._request, self._text, self._conditioning, first.index, seed
                )
            piece = self._render_whole(segment)
            return Take(segment, piece, self.align(segment.index, piece.audio))

        return best_take(make, self._request.max_takes)

    def align(self, index: int, audio: np.ndarray) -> Alignment:
        return align(self._context, self._text.transcripts[index], self._text.language, audio)

    def _render_whole(self, segment: RemoteSegment) -> AudioPiece:
        codes = segment.decode()
        frames = segment.fitted_frames
        if frames is None:
            frames = timing.frame_count(codes * self._frames_per_code, self._request.flow.duration_factor)
        return render_whole(segment, codes, frames)


def _can_cut_segments(request: Request) -> bool:
    """Says whether audio can be sent before its segment has ended.

    A beam search has no codes until its end, a target length gives no pace until then, and a take that has
    not been heard whole may yet be thrown away.
    """
    waits_for_end = request.sampling.num_beams > 1 or request.target_seconds or request.max_takes > 1
    return not (request.stream_by_segment or waits_for_end)
