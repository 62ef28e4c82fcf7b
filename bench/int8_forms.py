"""Compares forms of int8 on OpenAI's GPT-2, whose trained weights have the outliers that random ones lack.

The talker has the same architecture. Each form is simulated in torch, with the true tokens forced.
"""

from collections.abc import Callable
from functools import partial
from pydoc_data.topics import topics

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.pytorch_utils import Conv1D

from indextts_export.passes.int8 import BlockwiseLinear, PerChannelLinear, quantize
from indextts_export.passes.lowering import lower

MODEL = "openai-community/gpt2"
TEXT = topics["execmodel"]  # This is English prose that comes with Python.
TOKENS = 1000


def by_row(x: Tensor) -> Tensor:
    return torch.mul(*quantize(x, 127))


def by_tensor(x: Tensor) -> Tensor:
    return by_row(x.flatten()).view_as(x)


def by_range(x: Tensor) -> Tensor:
    """Rounds an activation as ONNX Runtime's dynamic quantisation does."""
    step = (x.max() - x.min()) / 255
    return (x / step).round() * step


class Rounded(nn.Module):
    """A linear layer whose weights and inputs are each rounded by a given function."""

    def __init__(
        self, weights: Callable[[Tensor], Tensor], inputs: Callable[[Tensor], Tensor], plain: nn.Linear
    ) -> None:
        super().__init__()
        self.weight = weights(plain.weight)
        self.bias = plain.bias
        self.round_inputs = inputs

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(self.round_inputs(x), self.weight, self.bias)


FORMS: dict[str, Callable[[nn.Linear], nn.Module]] = {
    "plain dynamic: one scale for each tensor": partial(Rounded, by_tensor, by_range),
    "weights by channel, inputs by tensor": partial(Rounded, by_row, by_range),
    "weights by channel, inputs by row (the flow model's)": partial(PerChannelLinear, simulate=True),
    "both by blocks of 64 (the talker's)": partial(BlockwiseLinear, simulate=True),
    "weights alone, by channel": partial(Rounded, by_row, torch.clone),
}


def as_linear(layer: Conv1D) -> nn.Linear:
    linear = nn.Linear(layer.nx, layer.nf, device="meta")
    linear.weight, linear.bias = nn.Parameter(layer.weight.T), layer.bias
    return linear


@torch.no_grad()
def main() -> None:
    tokens = AutoTokenizer.from_pretrained(MODEL).encode(
        " ".join(TEXT.split()), max_length=TOKENS, truncation=True
    )
    model = AutoModelForCausalLM.from_pretrained(MODEL).eval()
    body = lower(model.transformer, {Conv1D: as_linear})

    def scores(network: nn.Module) -> Tensor:
        return model.lm_head(network(torch.tensor([tokens])).last_hidden_state[0]).log_softmax(1)

    exact = scores(body)
    print(f"{'Form':56}greedy tokens changed   KL divergence")
    for name, form in FORMS.items():
        rounded = scores(lower(body, {nn.Linear: form}))
        changed = (rounded.argmax(1) != exact.argmax(1)).float().mean()
        divergence = F.kl_div(rounded, exact, reduction="batchmean", log_target=True)
        print(f"{name:56}{changed:21.1%}{divergence:16.4f}")


if __name__ == "__main__":
    main()
