"""Decides which mel requests share a step of the flow solver, and the shape that they are padded to."""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

from ..audio.features import MEL_HOP, SAMPLE_RATE
from ..engines.interface import bucket, buckets_up_to
from ..errors import InvalidInput
from ..hosting.batch_selection import CAPTURED_BATCH_SIZES, MIN_FILL, cut_to_captured_size, select_batch
from ..manifest.specs import MAX
from ..repository.memory_plan import LARGE
from ..repository.parts import Repository
from .mel_request import GUIDED_BRANCHES, MelRequest

# CUDA graphs are captured for these lengths of prompt and target.
PROMPT_BUCKETS = [256, 448, 640, 960, 1344]
FRAME_BUCKETS = [*range(64, 512, 64), *range(512, 1024, 128), *range(1024, 1793, 256)]
# With more frames in its batch, a step takes a GPU longer than launching its kernels takes the host.
MAX_CAPTURED_FRAMES = 2048
# One long row keeps a CPU busy, so more would only delay it.
CPU_WORKLOAD = replace(LARGE, flow_batch_frames=1536, flow_begun_frames=None)
# A request that has begun holds its conditioning on the device, however long others overtake it.
MAX_BEGUN = 16


class StepShape(NamedTuple):
    """Holds the sizes of one flow step's inputs, and whether a CUDA graph is replayed for them."""

    batch_size: int
    branches: int
    total_frames: int
    target_frames: int
    replay: bool


class FlowBatching:
    """Keeps the flow solver's batches within the graph's limits and the memory plan."""

    def __init__(self, repository: Repository, replays: bool) -> None:
        self._limits = repository.manifest.limits
        self._workload = repository.memory_plan.workload if repository.device.is_gpu else CPU_WORKLOAD
        self._replays = replays
        longest = repository.manifest.graphs["flow_context"].limits[0]
        self._longest_prompt = longest["prompt_frames"][MAX]
        self._longest_row = self._longest_prompt + longest["frames"][MAX]
        self._caches_prompts = bool(repository.manifest.s2mel.prompt_every)
        self._prompt_buckets = PROMPT_BUCKETS
        if self._caches_prompts:  # A cached prompt is an input whose profile ends at the longest clip.
            self._prompt_buckets = buckets_up_to(self._longest_prompt, PROMPT_BUCKETS)
        self._captured_branches = [GUIDED_BRANCHES]
        if repository.manifest.s2mel.guide_every > 1:
            self._captured_branches.append(1)

    def choose(self, waiting: list[MelRequest]) -> list[MelRequest]:
        if len(waiting) == 1:
            return waiting
        begun = [request for request in waiting if request.state]
        candidates = waiting if self._can_begin_more(begun) else begun
        batch = select_batch(candidates, self._fits, self._limits.max_batch_size)
        return cut_to_captured_size(batch) if self.shape(batch).replay else batch

    def check_length(self, request: MelRequest) -> None:
        """Refuses a request that is too long for the GPU's memory even alone."""
        most = self._workload.flow_row_frames
        if most is not None and request.total_frames > most:
            asked = request.total_frames * MEL_HOP / SAMPLE_RATE
            allowed = most * MEL_HOP / SAMPLE_RATE
            raise InvalidInput(
                "",
                f"a segment and its voice's clip last {asked:.1f} s together, and this server's GPU memory "
                f"allows {allowed:.1f} s. Use shorter segments, or serve with more --device-memory-mb or "
                "fewer --max-sequences",
            )

    def shape(self, batch: list[MelRequest]) -> StepShape:
        """Returns the shape of a captured CUDA graph that holds the batch, or else the batch's own shape."""
        branches = batch[0].branches
        total = max(request.total_frames for request in batch)
        target = max(request.target_frames for request in batch)
        padded_target = bucket(target, FRAME_BUCKETS)
        prompt = total - padded_target  # A prompt may fill its own target's padding.
        if self._caches_prompts:  # Then it is an input of its own, and is padded by itself.
            prompt = max(request.prompt_frames for request in batch)
            total = prompt + target
        padded_total = bucket(prompt, self._prompt_buckets) + padded_target
        is_captured = (
            self._replays
            and len(batch) * padded_total <= MAX_CAPTURED_FRAMES
            and branches in self._captured_branches
        )
        if is_captured:
            return StepShape(len(batch), branches, padded_total, padded_target, replay=True)
        return StepShape(len(batch), branches, total, target, replay=False)

    def captured_shapes(self) -> list[StepShape]:
        """Lists the shapes to capture. The largest comes first, so that the others reuse its memory."""
        shapes = []
        choices = product(CAPTURED_BATCH_SIZES, self._captured_branches, self._prompt_buckets, FRAME_BUCKETS)
        for batch_size, branches, prompt, target in choices:
            total = prompt + target
            if self._has_room(batch_size, total) and batch_size * total <= MAX_CAPTURED_FRAMES:
                shapes.append(StepShape(batch_size, branches, total, target, replay=True))
        return sorted(shapes, key=lambda shape: -shape.batch_size * shape.branches * shape.total_frames)

    def longest_shapes(self) -> list[StepShape]:
        """Lists the longest step of each batch size. The prompt takes half of it, or all that a clip can."""
        shapes = []
        for batch_size in range(1, self._limits.max_batch_size + 1):
            if batch_size > 1:
                total = self._longest_batched_row(batch_size)
            else:
                total = min(self._longest_row, self._workload.flow_row_frames or self._longest_row)
            target = total - min(total // 2, self._longest_prompt)
            shapes += [StepShape(batch_size, each, total, target, False) for each in (GUIDED_BRANCHES, 1)]
        return shapes

    def _can_begin_more(self, begun: list[MelRequest]) -> bool:
        most_frames = self._workload.flow_begun_frames
        if most_frames is not None and sum(request.total_frames for request in begun) >= most_frames:
            return False
        return len(begun) < MAX_BEGUN

    def _fits(self, batch: list[MelRequest]) -> bool:
        if len({request.branches for request in batch}) > 1:
            return False
        # These are the frames that a step computes.
        lengths = [each.target_frames if self._caches_prompts else each.total_frames for each in batch]
        if min(lengths) < MIN_FILL * max(lengths):
            return False
        return self._has_room(len(batch), self.shape(batch).total_frames)

    def _has_room(self, batch_size: int, total_frames: int) -> bool:
        return batch_size == 1 or total_frames <= self._longest_batched_row(batch_size)

    def _longest_batched_row(self, batch_size: int) -> int:
        return min(self._limits.max_batched_frames, self._workload.flow_batch_frames // batch_size)
