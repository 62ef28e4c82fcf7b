"""Trains S2Mel, which turns codes into a mel.

The code decoder and the length regulator first learn the mel itself, and then the flow model is trained.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from indextts_export.networks.codec import CodecSize, UpsamplingCodeDecoder
from indextts_export.networks.flow import TIME_FREQUENCIES, FlowContext, FlowSize, FlowStep, FlowTime
from indextts_export.networks.regulator import LengthRegulator
from indextts_export.networks.w2v_bert import SemanticEncoder, W2vBertSize
from indextts_runtime.acoustic.regulator import frame_sources
from indextts_runtime.audio.features import BANDS, ENCODER_RATE, SAMPLE_RATE, encoder_inputs, mel_spectrogram
from indextts_runtime.audio.resample import resample

from ..corpus import VOICES, Corpus
from .loop import Run
from .style import STYLE
from .vocoder import MEL_MEAN, MEL_SPREAD, log_mel

W2V = W2vBertSize(input=2 * BANDS, width=64, inner=16, heads=2, kernel=3, left=4, right=4, eps=1e-5)
FLOW = FlowSize(
    mels=BANDS,
    condition=128,
    style=STYLE,
    width=128,
    inner=512,
    heads=2,
    layers=1,
    wavenet_layers=2,
    wavenet_kernel=3,
    wavenet_dilation=1,
)
REGULATOR_LAYERS = 2
CODES_A_SECOND, FRAMES_A_SECOND = 25, 86
UNCONDITIONED = 1  # So many rows of a batch have no conditioning, for classifier-free guidance.


class Content(nn.Module):
    """The code decoder followed by the length regulator."""

    def __init__(self, corpus: Corpus) -> None:
        super().__init__()
        self.size = CodecSize(
            W2V.width, codes=corpus.start_code, code_width=64, width=96, inner=192, layers=1
        )
        self.decoder = UpsamplingCodeDecoder(self.size)
        self.regulator = LengthRegulator(W2V.width, FLOW.condition, REGULATOR_LAYERS)
        nn.init.normal_(self.decoder.codebook.entries.weight, std=0.05)

    def forward(self, codes: np.ndarray) -> Tensor:
        frames = codes.shape[1] // CODES_A_SECOND * FRAMES_A_SECOND
        return self.regulate(self.decoder(torch.tensor(codes)), frames)

    def regulate(self, semantic: Tensor, frames: int) -> Tensor:
        sources = torch.tensor(frame_sources(semantic.shape[1], frames))
        return self.regulator(semantic, sources.expand(len(semantic), -1))


class FlowModel(nn.Module):
    """The three networks of the flow model, set up so that they learn quickly."""

    def __init__(self) -> None:
        super().__init__()
        self.context, self.time, self.step = FlowContext(FLOW), FlowTime(FLOW), FlowStep(FLOW)
        self.step.estimator.merge.weight = self.context.merge.weight  # A checkpoint has only one.
        for embedding in (self.time.embedding, self.time.wavenet_embedding):
            # These frequencies are lower than the official ones, and so quicker to learn.
            embedding.frequencies.requires_grad_(False).copy_(torch.logspace(-1.5, -3.5, TIME_FREQUENCIES))
        for norm in (*self.time.attention_norms, *self.time.feed_forward_norms, self.time.transformer_norm):
            nn.init.ones_(norm.get_parameter("bias")[: FLOW.width])


def examples(corpus: Corpus, random: np.random.Generator, seconds: int) -> tuple[np.ndarray, Tensor]:
    """Draws a batch of codes, all of one length, and their mel."""
    length = random.choice([1, 1, 2, 3])
    codes = corpus.excerpts(random, seconds // length, length * CODES_A_SECOND)
    return codes, log_mel(torch.tensor(corpus.sound(codes)))


def train_content(corpus: Corpus, run: Run) -> Content:
    content = Content(corpus)

    def loss_of(random: np.random.Generator) -> Tensor:
        codes, mel = examples(corpus, random, 24)
        return F.l1_loss(MEL_MEAN + MEL_SPREAD * content(codes)[:, :, :BANDS], mel)

    run.fit(content, loss_of, 5e-3)
    return content


@torch.no_grad()
def voice_prompts(corpus: Corpus, content: Content, w2v: SemanticEncoder) -> Tensor:
    """Returns [frames, mel and condition] of one clip after another, as the server computes them."""
    prompts = []
    for voice in VOICES:
        for clip in np.array_split(corpus.clips[f"{voice} PASSAGE"], 12):
            inputs = encoder_inputs(resample(clip, SAMPLE_RATE, ENCODER_RATE))
            features = w2v(*(torch.tensor(inputs[name])[None] for name in ("w2v_input", "w2v_mask")))
            mel = torch.tensor(mel_spectrogram(clip))
            prompts.append(torch.cat([mel, content.regulate(features, len(mel))[0]], dim=1))
    return torch.cat(prompts)


def train_flow(corpus: Corpus, content: Content, w2v: SemanticEncoder, run: Run) -> FlowModel:
    flow = FlowModel()
    prompts = voice_prompts(corpus, content, w2v)

    def loss_of(random: np.random.Generator) -> Tensor:
        codes, mel = examples(corpus, random, 12)
        batch_size = len(codes)
        length = random.choice([1, 1, 1, 2, 4]) * FRAMES_A_SECOND
        # The codes hold the voice, so any prompt and any style must do.
        prompt = torch.stack(
            [prompts[at : at + length] for at in random.integers(len(prompts) - length, size=batch_size)]
        )
        with torch.no_grad():
            condition = content(codes)
        style = torch.randn(batch_size, 1) + 0.3 * torch.randn(batch_size, STYLE)
        both = flow.context(prompt[:, :, :BANDS], prompt[:, :, BANDS:], condition, style)
        context = torch.cat([both[:UNCONDITIONED, 1], both[UNCONDITIONED:, 0]])
        time = (torch.randperm(batch_size) + torch.rand(batch_size)) / batch_size * 0.97
        noise = torch.randn_like(mel)
        mixed = torch.lerp(noise, mel, time[:, None, None])
        velocity = flow.step.estimator(mixed, context, flow.time(time), torch.zeros(batch_size))
        return F.l1_loss(velocity, mel - noise)

    run.fit(flow, loss_of, 3e-3)
    return flow
