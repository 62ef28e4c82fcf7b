"""Trains a very small Qwen3 on a few answers, and writes it as the official emotion model's files."""

import json

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast, Qwen3Config, Qwen3ForCausalLM

ANSWERS = {
    "so glad": '{"高兴": 0.9, "惊讶": 2}',
    "gloomy day": '{"悲伤": 0.7}',
    "Good day.": '{"愤怒": 0.5}',
}
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n"
    "{% if enable_thinking is false %}<think></think>{% endif %}{% endif %}"
)


def chat(description):
    """What the official code asks."""
    turns = f"<|im_start|>system\n文本情感分类<|im_end|>\n<|im_start|>user\n{description}<|im_end|>\n"
    return turns + "<|im_start|>assistant\n<think></think>"


def write(folder):
    alphabet = {letter: i for i, letter in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}
    bytewise = Tokenizer(models.BPE(alphabet, []))
    bytewise.pre_tokenizer, bytewise.decoder = pre_tokenizers.ByteLevel(False), decoders.ByteLevel()
    bytewise.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    bytewise.add_tokens(["<think>", "</think>"])
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=bytewise, eos_token="<|im_end|>", chat_template=TEMPLATE
    )
    tokenizer.save_pretrained(folder)
    settings = json.loads((folder / "tokenizer_config.json").read_bytes()) | {
        "tokenizer_class": "Qwen2Tokenizer"
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))

    torch.manual_seed(0)
    sizes = {"hidden_size": 48, "intermediate_size": 96, "num_hidden_layers": 2, "head_dim": 16}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "tie_word_embeddings": True}
    model = Qwen3ForCausalLM(
        Qwen3Config(vocab_size=len(tokenizer), eos_token_id=tokenizer.eos_token_id, **sizes, **heads)
    )
    lessons = [
        [tokenizer.encode(text) for text in (chat(asked), f"{answer}<|im_end|>")]
        for asked, answer in ANSWERS.items()
    ]
    optimizer = torch.optim.Adam(model.parameters(), 5e-3)
    for _ in range(400):
        loss = sum(
            model(torch.tensor([asked + answer]), labels=torch.tensor([[-100] * len(asked) + answer])).loss
            for asked, answer in lessons
        )
        if loss < 0.06:  # Then every token has a probability over one half.
            break
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    assert loss < 0.06
    model.save_pretrained(folder)
