"""Turns one request into chunks of audio. `Synthesizer.chunks` is the whole path, step by step."""

from collections import deque
from collections.abc import Iterator

from indextts_protocol.errors import Reason

from ..aligner import layout
from ..errors import InvalidInput
from ..hosting.interfaces import Host
from ..inputs.request import Request
from ..manifest.manifests import OPTIONAL_MANIFEST_NAME
from .admission import Admission
from .casting import Casting, Performer
from .conditioning import Conditioner
from .context import RequestContext
from .cuts import AUTO, Cuts, Doubling, Listed, Paced
from .late_words import with_late_words
from .remote_stages import prepare_text, start_talker
from .rendering import SegmentRenderer
from .response import Chunk, ResponseBuilder, silent_chunk
from .volume import with_volume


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

        # 2. Encode each voice, or find it in the cache, and blend each emotion.
        casting = Casting(self._conditioner, self._manifest, context, request)
        cast = casting.cast([role.direction for role in text.roles], text.typed)
        renderer = SegmentRenderer(context, request, text, cast, self._manifest)
        response = ResponseBuilder(context, request, text, cast, casting.warnings)

        # 3. Give the talker every segment. Later ones decode while earlier ones are rendered.
        #    A live stream then waits for its turn, while its first segment decodes in spare time.
        cuts = self._cuts(context, request, cast)
        segments = start_talker(context, request, text, cast, pause_after_first=bool(cuts))
        if context.listener:
            self._admission.wait_for_turn(context, meanwhile=segments[0].begin)

        # 4. With a target length, wait for all the codes, and choose the pace that meets it.
        if request.target_seconds:
            if request.max_takes > 1:
                segments = deque(renderer.best_take(segment).segment for segment in segments)
            renderer.fit(segments, request.target_seconds, response)

        # 5. Render each segment's codes as mel and then as audio: whole, piece by piece, or in several takes.
        # 6. Add fades and pauses, and describe what was spoken.
        if request.max_takes > 1 and not request.target_seconds:
            chunks = renderer.checked_chunks(segments, response)
        else:
            if text.is_directed and not context.listener:
                chunks = renderer.batched_chunks(segments, response)
            else:
                chunks = renderer.chunks(segments, response, cuts)
            chunks = with_late_words(chunks, renderer.align) if request.word_timestamps else chunks

        # 7. Set the volume. It comes last, so that the aligner hears each segment at its own.
        gains = [role.direction.gain for role in text.roles]
        if request.level_voices or any(gain != 1 for gain in gains):
            return with_volume(chunks, gains, request.level_voices)
        return chunks

    def _cuts(self, context: RequestContext, request: Request, cast: list[Performer]) -> Cuts | None:
        """A caller's own seed must repeat the audio, so with one the clock decides only on request."""
        if not context.listener or not _can_cut_segments(request):
            return None
        if request.cuts not in ("", AUTO):
            return Listed(request.cuts)
        if request.has_own_seed and not request.cuts:
            return Doubling(request.first_chunk_ms, request.parameters.in_reply)
        longest_prompt = max(len(each.conditioning.voice["prompt_mel"]) for each in cast)
        prompt_frames = 0 if self._manifest.s2mel.prompt_every else longest_prompt
        return Paced(request.first_chunk_ms, context.listener, self._admission.capacity, prompt_frames)


def _can_cut_segments(request: Request) -> bool:
    """Says whether audio can be sent before its segment has ended.

    A beam search has no codes until its end, a target length gives no pace until then, and a take that has
    not been heard whole may yet be thrown away. Loudness and pauses are measured on whole segments.
    """
    waits_for_end = request.sampling.num_beams > 1 or request.target_seconds or request.max_takes > 1
    is_measured = request.level_voices or request.max_pause_ms
    return not (request.stream_by_segment or waits_for_end or is_measured)
