"""Drives `windextts`, which does not time its stages."""

import json
import sys
import tempfile
from pathlib import Path

import torch
from windextts.inference import WIndexTTS


def main(checkpoint: str, device: str, precision: str) -> None:
    with tempfile.TemporaryDirectory() as flat:  # It wants the borrowed models beside the others.
        for path in [*Path(checkpoint).iterdir(), *Path(checkpoint, "hf_cache").iterdir()]:
            Path(flat, path.name).symlink_to(path.resolve())
        dtype = torch.float32 if precision == "float32" else torch.float16
        model = WIndexTTS(weights_dir=flat, device=device, dtype=dtype)
        if device != "cpu":
            model.warmup()
        print("Ready", flush=True)
        for workload in map(json.loads, sys.stdin):
            _, audio = model.infer(
                workload["voice"],
                workload["text"],
                "EN",
                text_normalization=False,
                num_beams=1,
                max_mel_tokens=workload["codes"],
                cfm_steps=workload["steps"] or 25,
            )
            print("Done", json.dumps({"samples": len(audio), "stages": {}}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
