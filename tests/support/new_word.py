"""Teaches the pocket model a word by a short LoRA training with PEFT.

Its codes are pieces of the words it knows, so "winter" is made from "window", "today" and "letter".
"""

import random

import torch
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from indextts_export.checks.rehearsal import read_sample_voice
from indextts_export.graphs.indextts import load_graphs
from indextts_runtime.audio.features import ENCODER_RATE, SAMPLE_RATE, encoder_inputs, mel_spectrogram
from indextts_runtime.audio.resample import resample
from indextts_runtime.text.frontend import TextFrontend
from indextts_runtime.voices.encoders import ConditioningEncoders
from pocket.corpus import FIRST_PLACE, FIRST_SOUND
from testkit import exports
from tests.support.fine_tunes import TALKER_LAYERS, opened

NEW_WORD = "winter"
KNOWN_WORDS = "window letter we you they like need see the this music my good morning today is here voice ."
STEPS, BATCH, RATE = 60, 4, 5e-3
NO_TOKENS = {"bos_token_id": None, "eos_token_id": None}
IGNORED = -100
BEST_LOGIT = 3  # The pocket model was trained to this, so that the repetition penalty does it no harm.


def sounds_of_words(server):
    """Gives each word's codes. A silent code announces each token of the text."""
    sounds = []
    for code in server.speak(KNOWN_WORDS, seed=0).codes.tolist():
        if FIRST_PLACE <= code < FIRST_SOUND:
            sounds.append([])
        else:
            sounds[-1].append(code)
    words = dict(zip(KNOWN_WORDS.split(), sounds, strict=False))
    return words | {NEW_WORD: words["window"][:6] + words["today"][:2] + words["letter"][-4:]}


def teach_new_word(repository, server, folder):
    from peft import LoraConfig, get_peft_model
    from transformers import GPT2Config, GPT2Model

    source = opened(exports.checkpoint("pocket"))
    networks = {graph.name: graph.network for graph in load_graphs(source)[0]}
    size, sounds, frontend = source.gpt_size, sounds_of_words(server), TextFrontend(repository)
    gpt = GPT2Model(
        GPT2Config(n_embd=size.width, n_layer=size.layers, n_head=size.heads, vocab_size=1, **NO_TOKENS)
    )
    weights = {name.removeprefix("gpt."): source.gpt[name] for name in source.gpt if name.startswith("gpt.")}
    gpt.load_state_dict(weights, strict=False)
    gpt.wpe.weight.data.zero_()  # IndexTTS adds positions of its own.
    torch.manual_seed(0)
    model = get_peft_model(gpt, LoraConfig(r=8, lora_alpha=16, target_modules=TALKER_LAYERS)).eval()

    samples = read_sample_voice(repository.root)
    clip = encoder_inputs(resample(samples, SAMPLE_RATE, ENCODER_RATE))
    voice = ConditioningEncoders(repository).encode(clip | {"prompt_mel": mel_spectrogram(samples)}, False)
    speaker, emotion = (torch.tensor(voice[name]) for name in ("speaker_latents", "emotion"))
    draw = random.Random(0)

    def example():
        words = draw.sample(KNOWN_WORDS.split()[:-1], draw.randint(2, 5))
        words.insert(draw.randint(0, len(words)), NEW_WORD)
        ids = frontend.prepare(f"{' '.join(words)}.", "en", None, False).segments[0].ids
        # The vocabulary spells the new word letter by letter, and its sound follows the last.
        tokens = [
            each for word in [*words, "."] for each in [[]] * len(word) * (word == NEW_WORD) + [sounds[word]]
        ]
        codes = [code for place, sound in enumerate([*tokens, []]) for code in [FIRST_PLACE + place, *sound]]
        row = torch.zeros(1, dtype=torch.int)
        prompt = networks["prompt_embedder"](
            speaker.reshape(1, -1, size.width), emotion.reshape(1, -1), torch.tensor([ids]), row
        )[0]
        spoken = source.gpt["mel_embedding.weight"][[source.start_code, *codes]]
        return torch.cat([prompt, spoken]), torch.tensor([IGNORED] * len(prompt) + [*codes, source.stop_code])

    optimizer = torch.optim.Adam([weight for weight in model.parameters() if weight.requires_grad], RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.1, STEPS)
    for _ in range(STEPS):
        inputs, wanted = zip(*(example() for _ in range(BATCH)), strict=True)
        wanted = pad_sequence(wanted, batch_first=True, padding_value=IGNORED)
        hidden = model(inputs_embeds=pad_sequence(inputs, batch_first=True)).last_hidden_state
        logits = networks["gpt"].head(networks["gpt"].latent_norm(hidden[wanted != IGNORED]))
        level = (logits.logsumexp(1) - BEST_LOGIT).square().mean()
        optimizer.zero_grad()
        (F.cross_entropy(logits, wanted[wanted != IGNORED]) + 0.02 * level).backward()
        optimizer.step()
        schedule.step()
    model.save_pretrained(folder)
