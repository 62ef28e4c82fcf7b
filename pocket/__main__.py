"""Trains whatever is not yet trained, and then writes pocket/checkpoint and pocket/voices."""

import argparse
from pathlib import Path

import numpy as np
import torch

from indextts_export.networks.w2v_bert import SemanticEncoder

from .corpus import VOICES, Corpus
from .layout import write_checkpoint
from .source_speech import write_source_speech, write_wav
from .training.loop import Run
from .training.s2mel import W2V, train_content, train_flow
from .training.style import train_style
from .training.talker import train_talker
from .training.vocoder import train_vocoder

SEED = 0
STEPS = {"vocoder": 4000, "style": 300, "talker": 3000, "content": 2000, "flow": 3000}
HERE = Path(__file__).parent


def main() -> None:
    parser = argparse.ArgumentParser("python -m pocket", description="Train the pocket checkpoint.")
    parser.add_argument("--state", type=Path, default=Path("build/pocket"), help="what a later run resumes")
    parser.add_argument(
        "--only",
        choices=["vocoder", "talker", "s2mel"],
        help="train one part, so that others can run beside it",
    )
    parser.add_argument("--steps", type=int, help="train each network for only so many, as a trial")
    options = parser.parse_args()
    torch.set_num_threads(1)  # These layers are too small to share out, and the result depends on the count.
    np.finfo(np.float32)  # NumPy would warn if it first measured floats after this.
    torch.set_flush_denormal(True)

    options.state.mkdir(parents=True, exist_ok=True)
    clips = options.state / "speech.npz"
    if not clips.exists():
        from .synthesis import synthesize_clips  # Only this needs Piper.

        synthesize_clips(clips, SEED)
    corpus = Corpus(clips)

    def run(name: str) -> Run:
        torch.manual_seed(SEED)  # This fixes the network's initial weights.
        return Run(options.state / f"{name}.pt", options.steps or STEPS[name], SEED)

    if options.only in (None, "vocoder"):
        vocoder = train_vocoder(corpus, run("vocoder"))
    if options.only in (None, "talker"):
        talker = train_talker(corpus, run("talker"))
        style = train_style(corpus, run("style"))
    if options.only in (None, "s2mel"):
        torch.manual_seed(SEED)
        w2v = SemanticEncoder(W2V).eval()
        content = train_content(corpus, run("content"))
        flow = train_flow(corpus, content, w2v, run("flow"))
    if not options.only:
        torch.manual_seed(SEED)
        write_checkpoint(HERE / "checkpoint", w2v, style, talker, content, flow, vocoder)
        (HERE / "voices").mkdir(exist_ok=True)
        for voice in VOICES:
            write_wav(HERE / "voices" / f"{voice}.wav", corpus.clips[f"{voice} REFERENCE"])
        write_source_speech(corpus, HERE / "checkpoint", options.state / "sources")


if __name__ == "__main__":
    main()
