"""Trains the talker, which turns text tokens and a style vector into codes."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from indextts_export.networks.attention import CachedAttention
from indextts_export.networks.conditioner import StyleLatent
from indextts_export.networks.gpt import CodeEmbedder, Gpt, GptSize, PromptEmbedder
from indextts_export.passes.lowering import lower
from indextts_runtime.kernels.operators import join_heads, split_heads
from indextts_runtime.text.frontend import START_ID, STOP_ID
from indextts_runtime.text.languages import EMBEDDED_LANGUAGES, TOKEN_LANGUAGES
from indextts_runtime.text.tokenize.byte_pairs import CONTROL_TOKENS, FIRST_LANGUAGE

from ..corpus import MAX_TOKENS, TOKENS, VOICES, Corpus, random_tokens
from .loop import Run
from .style import STYLE, STYLES

ENGLISH_TAG = len(TOKENS) + FIRST_LANGUAGE + TOKEN_LANGUAGES.index("en")
MAX_CODES = 700
TOKENS_IN_BATCH = 72
IGNORED = -100
# The server divides a repeated code's logit by 10, or multiplies it if negative. With the likeliest logit
# held here and the rest below zero, a word can still be said twice.
BEST_LOGIT = 3


class CausalAttention(nn.Module):
    """Reads a whole sequence at once, with no cache."""

    def __init__(self, cached: CachedAttention) -> None:
        super().__init__()
        self.heads = cached.heads

    def forward(self, qkv: Tensor, *unused: None) -> tuple[Tensor, None, None]:
        query, key, value = (split_heads(x, self.heads) for x in qkv.chunk(3, dim=-1))
        return join_heads(F.scaled_dot_product_attention(query, key, value, is_causal=True)), None, None


class Talker(nn.Module):
    """The prompt's embedders and GPT-2, as one network that trains on whole sequences."""

    def __init__(self, corpus: Corpus) -> None:
        super().__init__()
        self.size = size = GptSize(
            width=128,
            heads=4,
            layers=2,
            text_ids=len(TOKENS) + CONTROL_TOKENS,
            text_positions=MAX_TOKENS + 2,
            languages=len(EMBEDDED_LANGUAGES),
            codes=corpus.stop_code + 1,
            code_positions=MAX_CODES + 3,
        )
        self.speaker = StyleLatent(STYLE, size.width)
        self.prompt = PromptEmbedder(size)
        self.code = CodeEmbedder(size)
        self.gpt = lower(Gpt(size), {CachedAttention: CausalAttention})
        for table in (self.prompt.text, self.prompt.positions, self.code.codes):
            nn.init.normal_(table.weight, std=0.3)
        # IndexTTS-2.5 has no speed embeddings. There is one language, and the codes tell their own place.
        for unused in (self.prompt.speeds, self.prompt.languages.weight, self.code.positions.weight):
            unused.requires_grad_(False).zero_()

    def forward(self, style: Tensor, text_ids: Tensor, codes: Tensor) -> Tensor:
        """Returns the hidden state after each code."""
        emotion = 0.02 * torch.randn(len(style), self.size.width)  # It learns to ignore this noise.
        prompt = self.prompt(self.speaker(style), emotion, text_ids, torch.zeros(len(style), dtype=torch.int))
        hidden = torch.cat([prompt, self.code.codes(codes)], dim=1)
        for layer in self.gpt.layers:  # type: ignore[union-attr]
            hidden, _, _ = layer(hidden, None, None, None, None)
        return self.gpt.latent_norm(self.gpt.norm(hidden[:, prompt.shape[1] :]))  # type: ignore[operator]


def train_talker(corpus: Corpus, run: Run) -> Talker:
    talker = Talker(corpus)

    def loss_of(random: np.random.Generator) -> Tensor:
        # Only the longest texts teach the last places, so half are that long.
        length = random.choice([random.integers(1, MAX_TOKENS), MAX_TOKENS - 1])
        voices = random.integers(len(VOICES), size=TOKENS_IN_BATCH // (length + 2) + 1)
        texts = [random_tokens(random, length) for _ in voices]
        sequences = [
            torch.tensor([corpus.start_code, *corpus.codes(text, VOICES[voice]), corpus.stop_code])
            for text, voice in zip(texts, voices, strict=True)
        ]
        codes = pad_sequence(sequences, batch_first=True, padding_value=IGNORED)
        # Some styles are like neither voice, as a stranger's is. Those teach it to keep to its first choice.
        likeness = torch.where(torch.rand(len(voices), 1) < 0.2, torch.rand(len(voices), 1) - 0.2, 1)
        style = likeness * STYLES[voices] + 0.2 * torch.randn(len(voices), STYLE)
        text_ids = torch.tensor([[START_ID, ENGLISH_TAG, *text, STOP_ID] for text in texts])
        states = talker(style, text_ids, codes[:, :-1].clamp(min=0))
        is_code = codes[:, 1:] != IGNORED
        logits = talker.gpt.head(states[is_code])  # type: ignore[operator]
        wanted = codes[:, 1:][is_code]
        total = logits.logsumexp(1)
        cross_entropy = total - logits.gather(1, wanted[:, None])[:, 0]
        return cross_entropy.mean() + 0.02 * (total - BEST_LOGIT).square().mean()

    run.fit(talker, loss_of, 3e-3)
    return talker
