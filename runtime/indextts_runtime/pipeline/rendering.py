"""Renders one request's segments as audio: whole, piece by piece, in several takes, or to a given length."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from ..acoustic import timing
from ..audio.features import MEL_HOP
from ..inputs.request import Request
from ..manifest.manifests import Manifest
from . import pauses
from .alignment import Alignment, align
from .assembly import samples_in
from .casting import Performer
from .chunking import AudioPiece, Chunker, render_whole
from .context import RequestContext
from .cuts import Cuts
from .remote_stages import RemoteSegment, TokenizedText, start_retake
from .response import Chunk, ResponseBuilder
from .takes import Take, best_take, derived_seed

RENDERED_AT_ONCE = 24
FITTING_ROUNDS = 4
NEAR_ENOUGH = samples_in(50)


class SegmentRenderer:
    """Each segment leaves its queue before it is rendered, so that its latents are freed after it."""

    def __init__(
        self,
        context: RequestContext,
        request: Request,
        text: TokenizedText,
        cast: list[Performer],
        manifest: Manifest,
    ) -> None:
        self._context, self._request, self._text, self._cast = context, request, text, cast
        self._spec, self._slowest = manifest.s2mel, manifest.limits.max_duration_factor

    def chunks(
        self, segments: deque[RemoteSegment], response: ResponseBuilder, cuts: Cuts | None
    ) -> Iterator[Chunk]:
        while segments:
            segment = segments.popleft()
            if cuts:
                chunker = Chunker(self._spec, self._cast[segment.index].duration_factor, cuts)
                yield from (response.add(segment, piece) for piece in chunker.pieces(segment))
            else:
                yield response.add(segment, self._render_whole(segment))

    def batched_chunks(self, segments: deque[RemoteSegment], response: ResponseBuilder) -> Iterator[Chunk]:
        """Renders several segments at once, as a scene's turns are too short to fill a device one by one."""
        renderers = ThreadPoolExecutor(RENDERED_AT_ONCE, thread_name_prefix="turn")
        begun: deque[tuple[RemoteSegment, Future[AudioPiece]]] = deque()
        try:
            while segments or begun:
                if segments and len(begun) < RENDERED_AT_ONCE and not (begun and begun[0][1].done()):
                    segment = segments.popleft()
                    segment.decode()  # The talker gives the segments' codes in order.
                    begun.append((segment, renderers.submit(self._render_whole, segment)))
                else:
                    segment, piece = begun.popleft()
                    yield response.add(segment, piece.result())
        finally:
            renderers.shutdown(wait=False)

    def checked_chunks(self, segments: deque[RemoteSegment], response: ResponseBuilder) -> Iterator[Chunk]:
        """Yields each segment's best take. It was aligned before it is sent, so its words come with it."""
        while segments:
            take = self.best_take(segments.popleft())
            chunk = response.add(take.segment, take.piece)
            words = take.alignment.words(chunk.current_segment["start"])
            yield replace(chunk, words=words) if self._request.word_timestamps else chunk

    def best_take(self, first: RemoteSegment) -> Take:
        def make(number: int) -> Take:
            segment, index = first, first.index
            if number:
                seed = derived_seed(self._request.sampling.seed, index, number)
                segment = start_retake(
                    self._context, self._request, self._text, self._cast[index], index, seed
                )
            piece = self._render_whole(segment)
            return Take(segment, piece, self.align(index, piece.audio))

        return best_take(make, self._request.max_takes)

    def align(self, index: int, audio: np.ndarray) -> Alignment:
        return align(self._context, self._text.transcripts[index], self._text.roles[index].language, audio)

    def fit(self, segments: deque[RemoteSegment], seconds: float, response: ResponseBuilder) -> None:
        """Waits for all the codes, and gives each segment its share of `seconds`."""
        semantic = [segment.decode() * self._spec.frames_per_code for segment in segments]
        rates = [role.direction.rate for role in self._text.roles]
        frames, padding = timing.fit_to_duration(
            semantic, response.silent_samples, seconds, self._request.sampling.seed, self._slowest
        )
        shares = timing.share_frames(frames, semantic, rates, self._slowest)
        if self._request.max_pause_ms:
            shares, padding = self._fit_without_pauses(segments, semantic, frames * MEL_HOP + padding)
        for segment, share in zip(segments, shares, strict=True):
            segment.fitted_frames = share
        natural_frames = max(1, timing.frame_count(sum(semantic)))
        response.note_fit(duration_factor=sum(shares) / natural_frames, padding_samples=padding)

    def _fit_without_pauses(
        self, segments: deque[RemoteSegment], semantic: list[int], samples: int
    ) -> tuple[list[int], int]:
        """Slows the speech until it fills what its pauses gave up, which only its audio shows.

        The first round always fits. The best one's cuts are kept, so that the length is as it was measured.
        """
        rates = [role.direction.rate for role in self._text.roles]
        frames, most = samples // MEL_HOP, timing.frame_count(sum(semantic), self._slowest)
        best: tuple[list[int], int] = [], samples + 1
        for _ in range(FITTING_ROUNDS):
            shares = timing.share_frames(frames, semantic, rates, self._slowest)
            cuts = [
                self._long_pauses(render_whole(segment, segment.decode(), share).audio)
                for segment, share in zip(segments, shares, strict=True)
            ]
            length = frames * MEL_HOP - sum(last - first for each in cuts for first, last in each)
            if 0 <= samples - length < best[1]:
                best = shares, samples - length
                for segment, own in zip(segments, cuts, strict=True):
                    segment.fitted_cuts = own
            if best[1] <= NEAR_ENOUGH or (frames == most and length <= samples):
                break
            frames = min(frames * (samples - NEAR_ENOUGH // 2) // max(length, 1), most)
        return best

    def _render_whole(self, segment: RemoteSegment) -> AudioPiece:
        codes, frames = segment.decode(), segment.fitted_frames
        if frames is None:
            factor = self._cast[segment.index].duration_factor
            frames = timing.frame_count(codes * self._spec.frames_per_code, factor)
        piece = render_whole(segment, codes, frames)
        cuts = self._long_pauses(piece.audio) if segment.fitted_cuts is None else segment.fitted_cuts
        return replace(piece, audio=pauses.without(piece.audio, cuts)) if cuts else piece

    def _long_pauses(self, audio: np.ndarray) -> pauses.Stretches:
        longest = self._request.max_pause_ms
        return pauses.long_pauses(audio, longest) if longest else []
