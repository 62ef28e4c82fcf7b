"""Keeps the DiT's keys and values for voices' prompts, so that a flow step computes only its target.

They are computed from the prompt alone, so they depend only on the voice, the branch and the solver's time.
An entry therefore serves every chunk and every request, and losing it changes no result.
"""

from collections.abc import Callable

from ..engines.interface import Buffer
from ..hosting.recent import UNUSED_VOICE_SECONDS, Recent
from ..repository.parts import Repository
from .mel_request import MelRequest, voice_digest

PRECISION = "float16"  # A 15 s voice still takes 34 MB for each branch and time.


def prompt_names(request: MelRequest) -> tuple[str, str]:
    """Returns what identifies the prompt in each branch. The unconditioned one knows only its length."""
    return request.voice_id or voice_digest(request.voice), f"{request.prompt_frames} frames"


class PromptCache:
    """Runs the `flow_prompt` graph, and keeps its most recently used results within the memory plan."""

    def __init__(self, repository: Repository, modulation: Callable[[float], Buffer]) -> None:
        self._device, self._modulation = repository.device, modulation
        self._flow_prompt = repository.load("flow_prompt")
        max_bytes = repository.memory_plan.prompt_cache_bytes
        self._entries = Recent[Buffer](max_bytes, UNUSED_VOICE_SECONDS, lambda entry: entry.nbytes)

    def get(self, name: str, context: Buffer, time: float) -> Buffer:
        """Returns [2 * layers, frames, width] for a prompt whose conditioning is [frames, width]."""
        if (entry := self._entries.get((name, time))) is not None:
            return entry
        inputs = {"context": context[None], "modulation": self._modulation(time)}
        (computed,) = self._flow_prompt.run(inputs, release_memory=True)["keys_and_values"]
        entry = self._device.zeros(tuple(computed.shape), PRECISION)
        entry[...] = computed
        self._entries.put((name, time), entry)
        return entry
