"""Defines the flow-matching model, a DiT with a WaveNet head, which moves noise towards a mel.

A sequence is the voice's prompt followed by the target frames. Only the target moves, so the last DiT block
and the head skip every prompt frame that is outside the target's receptive field.

Sequences of different lengths share a batch by ending together. All padding comes first and is masked, so the
head's convolutions see each sequence's true end, and real frames get the result that they get alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .dit import DiT, Frames, FramesAfterPrompt, RecordedFrames, last_frames

TIME_FREQUENCIES = 128
FLOAT16_MAX = torch.finfo(torch.float16).max


@dataclass(frozen=True)
class FlowSize:
    """Holds the dimensions of the flow model."""

    mels: int
    condition: int
    style: int
    width: int
    inner: int
    heads: int
    layers: int
    wavenet_layers: int
    wavenet_kernel: int
    wavenet_dilation: int

    @property
    def merged(self) -> int:
        """Returns the width of a frame's inputs side by side: noisy mel, prompt mel, condition and style."""
        return 2 * self.mels + self.width + self.style

    @property
    def modulation(self) -> tuple[int, int]:
        """Returns the shape of what `FlowTime` gives for one time."""
        return 2 * self.layers + self.wavenet_layers + 2, 2 * self.width


class FlowContext(nn.Module):
    """Computes the part of the DiT's input that is the same at every step of the solver.

    The result is [batch, 2, prompt + target frames, width]. It holds the two branches of classifier-free
    guidance: first the conditional one, and then the unconditional one.
    """

    def __init__(self, size: FlowSize) -> None:
        super().__init__()
        self.mels = size.mels
        self.condition = nn.Linear(size.condition, size.width)
        self.merge = nn.Linear(size.merged, size.width)

    def forward(
        self, prompt_mel: Tensor, prompt_condition: Tensor, condition: Tensor, style: Tensor
    ) -> Tensor:
        mel = F.pad(prompt_mel, (0, 0, 0, condition.shape[1]))
        condition = self.condition(torch.cat([prompt_condition, condition], dim=1))
        conditional = torch.cat([mel, condition, style[:, None].expand(-1, mel.shape[1], -1)], dim=2)
        # The unconditional branch zeroes the inputs, not their projections, so the condition's bias stays.
        unconditional = F.pad(self.condition.bias, (self.mels, style.shape[1])).expand_as(conditional)
        branches = torch.stack([conditional, unconditional], dim=1)
        # The first columns of `merge` take the noisy mel, so `FlowEstimator` applies those at each step.
        return F.linear(branches, self.merge.weight[:, self.mels :], self.merge.bias)


class TimeEmbedding(nn.Module):
    """Embeds the solver's time, from 0 to 1, with sinusoids and an MLP."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.frequencies = nn.Parameter(torch.zeros(TIME_FREQUENCIES))
        self.up = nn.Linear(2 * TIME_FREQUENCIES, width)
        self.down = nn.Linear(width, width)

    def forward(self, time: Tensor) -> Tensor:
        angles = 1000 * time[:, None] * self.frequencies
        return self.down(F.silu(self.up(torch.cat([angles.cos(), angles.sin()], dim=1))))


class FlowTime(nn.Module):
    """Computes all that depends only on the solver's time, as [batch, parts, 2 * width].

    The parts are those of the DiT's norms, of the WaveNet's layers and of the last norm, in their order.
    """

    def __init__(self, size: FlowSize) -> None:
        super().__init__()

        def part(count: int = 1) -> nn.Linear:
            return nn.Linear(size.width, 2 * size.width * count)

        self.embedding, self.wavenet_embedding = TimeEmbedding(size.width), TimeEmbedding(size.width)
        self.attention_norms = nn.ModuleList(part() for _ in range(size.layers))
        self.feed_forward_norms = nn.ModuleList(part() for _ in range(size.layers))
        self.transformer_norm, self.wavenet, self.last_norm = part(), part(size.wavenet_layers), part()

    def forward(self, time: Tensor) -> Tensor:
        embedding = self.embedding(time)
        norms = [
            norm for pair in zip(self.attention_norms, self.feed_forward_norms, strict=True) for norm in pair
        ]
        parts = [norm(embedding) for norm in (*norms, self.transformer_norm)]
        parts += [self.wavenet(self.wavenet_embedding(time)), self.last_norm(F.silu(embedding))]
        return torch.cat(parts, dim=1).unflatten(1, (-1, 2 * embedding.shape[1]))


class WaveNet(nn.Module):
    """Applies gated, dilated convolutions that are conditioned on the time, and sums their skip outputs."""

    def __init__(self, size: FlowSize) -> None:
        super().__init__()
        width, layers = size.width, size.wavenet_layers
        dilations = [size.wavenet_dilation**i for i in range(layers)]
        # Each layer reads this many frames on either side.
        self.reaches = [dilation * (size.wavenet_kernel // 2) for dilation in dilations]
        self.gates = nn.ModuleList(
            nn.Conv1d(width, 2 * width, size.wavenet_kernel, dilation=dilation) for dilation in dilations
        )
        # Each layer gives a residual and a skip output, except the last, which needs no residual.
        self.mixes = nn.ModuleList(nn.Conv1d(width, 2 * width, 1) for _ in range(layers - 1))
        self.mixes.append(nn.Conv1d(width, width, 1))

    def forward(self, x: Tensor, modulation: Iterator[Tensor]) -> Tensor:
        x = x.transpose(1, 2)
        skips = []
        for gate, mix, padding in zip(self.gates, self.mixes, self.reaches, strict=True):
            hidden = gate(F.pad(x, (padding, padding), mode="reflect")) + next(modulation)[:, :, None]
            signal, opening = hidden.chunk(2, dim=1)
            outputs = mix(signal.tanh() * opening.sigmoid()).split(x.shape[1], dim=1)
            if len(outputs) == 2:
                x = x + outputs[0]
            skips.append(outputs[-1])
        return sum(skips[1:], start=skips[0]).transpose(1, 2)


class FlowEstimator(nn.Module):
    """Estimates the velocity that moves a noisy mel towards speech."""

    def __init__(self, size: FlowSize) -> None:
        super().__init__()
        self.merge = nn.Linear(size.merged, size.width, bias=False)
        self.transformer = DiT(size.width, size.inner, size.heads, size.layers)
        self.skip = nn.Linear(size.width + size.mels, size.width)
        self.wavenet_in = nn.Linear(size.width, size.width)
        self.wavenet = WaveNet(size)
        self.bypass = nn.Linear(size.width, size.width)
        self.norm = nn.LayerNorm(size.width, eps=1e-6, elementwise_affine=False)
        self.project = nn.Linear(size.width, size.width)
        self.to_mel = nn.Linear(size.width, size.mels)
        # The halo is the end of the prompt, as far as it lies in the WaveNet's receptive field.
        self.halo = sum(self.wavenet.reaches)

    def forward(
        self, mel: Tensor, context: Tensor, modulation: Tensor, padding: Tensor, *prompt: Tensor
    ) -> Tensor:
        """Returns the velocity of the target frames, `mel`. `context` must begin no later than the halo.

        If it leaves out earlier frames of the prompt, `prompt` is their keys and values, and their padding.
        """
        _, frames, mels = mel.shape
        parts = iter(modulation.unbind(1))
        target = F.linear(mel, self.merge.weight[:, :mels].to(mel.dtype))
        x = context + F.pad(target, (0, 0, context.shape[1] - frames, 0))
        arguments = (x, padding, self.transformer.head_size)
        layout = FramesAfterPrompt(*arguments, *prompt) if prompt else Frames(*arguments)
        x = self.transformer(x, parts, layout, frames + self.halo)
        x = self.skip(torch.cat([x, F.pad(mel, (0, 0, self.halo, 0))], dim=2))
        x = self.wavenet(self.wavenet_in(x), parts) + self.bypass(x)
        x = last_frames(x, frames)
        shift, scale = next(parts)[:, None].chunk(2, dim=2)
        return self.to_mel(self.project(self.norm(x) * (1 + scale) + shift))


class FlowPrompt(nn.Module):
    """Runs the DiT on a prompt alone, and returns its keys and values as [batch, 2 * layers, frames, width].

    They leave out the halo, which each step computes with the target.
    """

    def __init__(self, estimator: FlowEstimator) -> None:
        super().__init__()
        self.transformer, self.halo = estimator.transformer, estimator.halo

    def forward(self, context: Tensor, modulation: Tensor) -> Tensor:
        frames = RecordedFrames(context, self.transformer.head_size)
        self.transformer(context, iter(modulation.unbind(1)), frames, output_frames=self.halo)
        recorded = torch.stack([x[:, : -self.halo] for x in frames.keys_and_values], dim=1)
        return recorded.clamp(-FLOAT16_MAX, FLOAT16_MAX)  # The runtime keeps them in float16.


class FlowStep(nn.Module):
    """Takes one Euler step with classifier-free guidance.

    The branches of the guidance run as one batch. `weights` mixes their velocities, and includes the step's
    size.
    """

    def __init__(self, size: FlowSize) -> None:
        super().__init__()
        self.estimator = FlowEstimator(size)

    def forward(
        self,
        mel: Tensor,
        context: Tensor,
        modulation: Tensor,
        weights: Tensor,
        padding: Tensor,
        *prompt: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Returns the next mel, and the velocity of each branch.

        `context` is [batch, branches, padding + prompt + frames, width], and `weights` is [batch, branches].
        A target that is shorter than `mel` has zeros before it, as the prompt's frames do not move.
        `prompt` may be each branch's result of `FlowPrompt`, and its padding. Then `context` starts with the
        halo.
        """
        batch, branches = weights.shape

        def for_each_branch(x: Tensor) -> Tensor:
            return x[:, None].expand(batch, branches, *x.shape[1:]).flatten(0, 1)

        mels, modulations, paddings = map(for_each_branch, (mel, modulation, padding))
        if prompt:
            prompt = (prompt[0].flatten(0, 1), for_each_branch(prompt[1]))
        velocity = self.estimator(mels, context.flatten(0, 1), modulations, paddings, *prompt)
        velocity = velocity.unflatten(0, weights.shape)
        return mel + (weights[:, :, None, None] * velocity).sum(1), velocity
