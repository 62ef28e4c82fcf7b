"""Runs the companions as one would without a server: the same networks, in eager PyTorch."""

import torch
from torch import Tensor

from indextts_export.checkpoint.tensor_file import TensorFile
from indextts_export.companions import chatterbox, personaplex
from indextts_export.graphs.target import Target
from indextts_export.passes.number_formats import cast_to_format
from indextts_runtime.companions.depformer import STREAMS
from indextts_runtime.tensors import Tensors

TEMPERATURE, TOP_K = 0.8, 250


class PlainEncoder:
    """Chatterbox's flow encoder, with the served model's inputs and outputs."""

    def __init__(self, file: TensorFile, target: Target) -> None:
        self._device = target.device
        self._network = cast_to_format(chatterbox.load_encoder(file), target.precision).to(target.device)

    @torch.inference_mode()
    def __call__(self, request: Tensors) -> Tensors:
        tokens, embedding = _upload(request, self._device, "tokens", "speaker_embedding")
        mu, speaker = self._network(tokens, tokens.new_full((len(tokens),), tokens.shape[1]), embedding)
        return {"mu": mu.numpy(force=True), "speaker": speaker.numpy(force=True)}


class PlainDepformer:
    """PersonaPlex's depformer, with the served model's inputs and outputs."""

    def __init__(self, file: TensorFile, target: Target, heads: int = personaplex.HEADS) -> None:
        self._target = target
        self.size = personaplex.measure(file, heads)
        steps = personaplex.load_steps(file, self.size)
        self._steps = [cast_to_format(step, target.precision).to(target.device) for step in steps]

    @torch.inference_mode()
    def __call__(self, request: Tensors, top_k: int = TOP_K) -> Tensors:
        """Samples every stream of a frame. The request's provided streams are ignored."""
        size, device = self.size, self._target.device
        text, hidden = _upload(request, device, "text_token", "transformer_hidden")
        shape = (2 * size.layers, len(text), size.heads, STREAMS, size.width // size.heads)
        cache = torch.zeros(shape, dtype=getattr(torch, self._target.precision), device=device)
        picks = [text[:, 0]]
        provided = torch.zeros(len(text), dtype=torch.bool, device=device)
        for length, step in enumerate(self._steps, 1):
            place = torch.full_like(picks[-1], length), torch.arange(length, device=device)
            scores, codes = step(hidden, picks[-1], picks[-1], provided, *place, *cache)[0].topk(top_k)
            picks.append(codes.gather(1, (scores / TEMPERATURE).softmax(1).multinomial(1))[:, 0])
        return {"frame": torch.stack(picks[1:], dim=1).int().numpy(force=True)}


def _upload(request: Tensors, device: str, *names: str) -> list[Tensor]:
    return [torch.tensor(request[name], device=device) for name in names]
