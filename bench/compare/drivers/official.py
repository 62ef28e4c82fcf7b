"""Drives `indextts25-inference`, the official code as a package."""

import io
import json
import re
import sys
import warnings
from contextlib import redirect_stdout

from indextts25.infer_v2_5 import IndexTTS2

STAGES = {"talker": "gpt_gen_time", "s2mel": "s2mel_time", "vocoder": "bigvgan_time"}


def main(checkpoint: str, device: str, precision: str) -> None:
    warnings.simplefilter("ignore")  # Every request is cut off, on purpose.
    model = IndexTTS2(f"{checkpoint}/config.yaml", checkpoint, use_bf16=precision != "float32", device=device)
    print("Ready", flush=True)
    for workload in map(json.loads, sys.stdin):
        with redirect_stdout(io.StringIO()) as log:
            _, audio = model.infer(
                workload["voice"],
                workload["text"],
                None,
                "en",
                text_normalization=False,
                num_beams=1,
                max_mel_tokens=workload["codes"],
                diffusion_steps=workload["steps"] or 25,
                verbose=True,
            )
        stages = {
            ours: float(re.findall(rf"{name}: (\S+)", log.getvalue())[0]) for ours, name in STAGES.items()
        }
        print("Done", json.dumps({"samples": len(audio), "stages": stages}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
