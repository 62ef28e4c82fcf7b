"""Checks each stage by itself, on one thread: the conformance cases, and the decoder's logits in a batch."""

import gc

import numpy as np

from indextts_runtime.engines.self_check import relative_error
from indextts_runtime.inputs.params import SamplingParams
from indextts_runtime.talker.sequences import Prompt
from indextts_runtime.tensors import Tensors
from testkit.conformance.kit import Case, clip, limit, load_cases
from testkit.conformance.stages import Stages, read_wav, voice_features

from ..assignment import Assignment
from ..forced_decoder import ForcedDecoder
from ..tolerances import limit_for
from ..verdicts import Verdicts

# There are five texts of very different lengths, so that both the rows and the batch are padded.
TEXT_LENGTHS = [40, 3, 17, 29, 8]
STEPS = 12


def check(assignment: Assignment, verdicts: Verdicts) -> None:
    build = assignment.build
    stages = Stages(assignment.open())
    if build.has_recordings:
        for case in load_cases(build.checkpoint).values():
            _check_case(stages, case, verdicts, alone=True)
            if build.precision == "float32":  # In half precision, a flipped code would spread down the chain.
                _check_case(stages, case, verdicts, alone=False)
    voice = stages.encoders.encode(voice_features(read_wav(clip("voice_a"))), emotion_only=False)
    del stages
    gc.collect()  # A small card has no room for two decoders.
    _check_batch(assignment, voice, verdicts)


def _check_case(stages: Stages, case: Case, verdicts: Verdicts, alone: bool) -> None:
    subject = f"{case.name}, {'stage by stage' if alone else 'chained'}"
    precision = stages.manifest.precision
    try:
        errors, faults = stages.faults(case, alone)
    except AssertionError as failure:  # The codes differ, which must not hide the other cases.
        verdicts.judge(False, subject, str(failure) or "the segment ends for another reason than recorded")
        return
    found = [
        f"{kind} {max(error for name, error in errors.items() if name.endswith(kind)):.1e}"
        for kind in ("logits", "mel", "waveform")
    ]
    largest = max(errors, key=errors.__getitem__)
    found.append(f"largest {largest} {errors[largest]:.1e} of {limit(largest, precision, alone):.1e}")
    verdicts.judge(not faults, subject, ", ".join(found))
    for name, error in faults.items():
        verdicts.note(f"over its limit: {name} {error:.1e}")


def _check_batch(assignment: Assignment, voice: Tensors, verdicts: Verdicts) -> None:
    decoder = ForcedDecoder(assignment.open())
    random = np.random.default_rng(0)
    manifest, talker = decoder.manifest, decoder.manifest.talker
    texts = [
        random.integers(2, talker.text_ids, min(length, manifest.text.max_tokens), np.int32)
        for length in TEXT_LENGTHS[: decoder.slots]
    ]
    prompts = [
        Prompt(voice["speaker_latents"], voice["emotion"], ids, 0, 0, SamplingParams()) for ids in texts
    ]
    codes = np.setdiff1d(range(manifest.s2mel.codebook), [talker.start_code, talker.stop_code])
    picks = random.choice(codes, (len(prompts), STEPS))
    together = decoder.logits(prompts, picks)
    errors = [
        relative_error(together[row], decoder.logits([prompt], picks[row : row + 1])[0])
        for row, prompt in enumerate(prompts)
    ]
    allowed = limit_for(manifest, "gpt_decoder")
    verdicts.within(f"logits of {len(prompts)} sequences at once against each alone", errors, allowed)
