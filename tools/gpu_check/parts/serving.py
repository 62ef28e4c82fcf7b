"""Checks the real models in their own processes under concurrent requests, and measures their memory."""

import time

import torch

from indextts_runtime import metrics
from indextts_runtime.engines.torch_memory import TorchMemory
from indextts_runtime.manifest.discovery import load_manifests
from indextts_runtime.manifest.manifests import Manifest
from indextts_runtime.repository.memory_plan import MemoryPlan, plan_memory
from indextts_runtime.settings import MEBIBYTE

from ..assignment import Assignment
from ..builds import ALIGNER
from ..companion_load import check_companion
from ..speech_load import SpeechLoad
from ..transport.messages import Stopped
from ..transport.server import Server
from ..verdicts import Verdicts


def check(assignment: Assignment, verdicts: Verdicts) -> None:
    (manifest,) = load_manifests(assignment.root)
    card = TorchMemory(assignment.device, "").gpu_bytes  # Its CUDA context stands for that of tritonserver.
    plan = plan_memory(manifest, assignment.settings, card)
    began = time.monotonic()
    with Server(assignment.root, assignment.settings, assignment.timeout) as server:
        verdicts.note(f"{', '.join(server.models)} loaded in {time.monotonic() - began:.0f} s")
        notes = {note for model in server.models.values() for note in model.ready.result().substitutions}
        for note in sorted(notes):
            verdicts.note(note)
        speech = None
        if isinstance(manifest, Manifest):
            speech = SpeechLoad(server, assignment, manifest, verdicts)
            speech.check_served(plan.cache.slots)
        elif assignment.build.checkpoint == ALIGNER:
            from ..aligner_load import check_aligner

            check_aligner(server, verdicts)
        else:
            check_companion(server, assignment, verdicts)
        for name, model in server.models.items():
            if sizes := model.metrics[metrics.BATCH.name]:
                verdicts.note(f"the largest batch of {name} had {max(sizes):.0f} rows")
        if card:
            used = card - torch.cuda.mem_get_info(torch.device(assignment.device).index or 0)[0]
            verdicts.note(f"all processes on the card hold {_mebibytes(used)} of {_mebibytes(card)}")
        _report_memory(server.stop(), plan, verdicts)
    if speech:  # Only now is there room on the card for another decoder.
        speech.check_against_reference()


def _report_memory(peaks: dict[str, Stopped], plan: MemoryPlan, verdicts: Verdicts) -> None:
    for name, peak in peaks.items():
        on_host = f"{_mebibytes(peak.host_bytes)} on the host"
        if name in plan.working_bytes:
            share = plan.weight_bytes[name] + plan.working_bytes[name]
            on_card = f"{_mebibytes(peak.gpu_bytes)} in torch's allocator, of a share of {_mebibytes(share)}"
            verdicts.judge(peak.gpu_bytes <= share, f"peak memory of {name}", f"{on_card}; {on_host}")
        elif name in plan.weight_bytes:
            verdicts.note(f"peak memory of {name}: {on_host}")


def _mebibytes(size: int) -> str:
    return f"{size // MEBIBYTE:,} MiB"
