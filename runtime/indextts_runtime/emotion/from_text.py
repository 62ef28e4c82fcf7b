"""Turns a description in words into eight emotion weights, with the checkpoint's Qwen model."""

import re
from functools import cached_property
from pathlib import Path
from typing import Any

from indextts_protocol.table import EMOTIONS

from ..errors import SetupError
from ..inputs.params import MAX_EMOTION

QWEN = "emotion_text/1/qwen"
SYSTEM_PROMPT = "文本情感分类"
MAX_ANSWER_TOKENS = 256  # An answer takes about 80.
SPLIT_MARK = "\ud800"  # This marks where to split a prompt. No UTF-8 input holds a lone surrogate.

CHINESE = ["高兴", "愤怒", "悲伤", "恐惧", "反感", "低落", "惊讶", "自然"]
EMOTION_INDEX = {name: index for names in (CHINESE, EMOTIONS) for index, name in enumerate(names)}
SAD, MELANCHOLIC, CALM = (EMOTION_INDEX[name] for name in ("sad", "melancholic", "calm"))
# The model answers "sad" for these words too, so with one of them the two weights are swapped.
MELANCHOLY_WORDS = ("低落", "melancholy", "melancholic", "depression", "depressed", "gloomy")

NAME = f"(?<![a-z])({'|'.join(EMOTION_INDEX)})(?![a-z])"
WEIGHT = re.compile(
    rf"""
    {NAME} ["']?                                        # an emotion's name, perhaps in quotes
    \s* [:：=] \s*
    ["']? ([-+]? (?:\d+\.?\d*|\.\d+) (?:e[-+]?\d+)?)    # its weight
    """,
    re.VERBOSE,
)
# This matches a name that is not a key, so it is a value or the whole answer.
LABEL = re.compile(NAME + r"""(?!["']?\s*[:：=])""")


def parse(answer: str, description: str) -> list[float]:
    """Reads the weights from the model's answer to `description`.

    The answer is meant to be JSON, but may be cut short, fenced, or only an emotion's name.
    """
    answer = answer.rpartition("</think>")[2].lower()
    weights = [0.0] * len(CHINESE)
    for name, number in WEIGHT.findall(answer):
        weights[EMOTION_INDEX[name]] = max(0.0, min(float(number), MAX_EMOTION))
    if not any(weights):
        for name in LABEL.findall(answer):
            weights[EMOTION_INDEX[name]] = 1.0
    if any(word in description.lower() for word in MELANCHOLY_WORDS):
        weights[SAD], weights[MELANCHOLIC] = weights[MELANCHOLIC], weights[SAD]
    if not any(weights):
        weights[CALM] = 1.0
    return weights


class EmotionReader:
    """Asks the Qwen model which emotions a description names. The weights are loaded on first use."""

    def __init__(self, folder: Path, device: str = "cpu") -> None:
        try:
            import transformers
        except ImportError:
            raise SetupError(
                'emotion from text needs the emotion extra. In a checkout: pip install ".[emotion]"'
            ) from None
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._folder = folder
        self._device = device
        self._model_class: Any = transformers.AutoModelForCausalLM
        try:
            self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder, local_files_only=True)
        except Exception as error:  # The library's errors are of many kinds.
            raise SetupError(f"the Qwen emotion model's tokenizer cannot be loaded: {error}") from error
        if not self._tokenizer.chat_template:
            raise SetupError("the Qwen emotion model has no chat_template.jinja")
        special_tokens = "|".join(map(re.escape, self._tokenizer.get_added_vocab()))
        self._special_token_start = re.compile(f"(?=(?:{special_tokens}))(.)", re.DOTALL)

    @cached_property
    def model(self) -> Any:
        precision = "float32" if self._device == "cpu" else "float16"
        try:
            model, loaded = self._model_class.from_pretrained(
                self._folder, dtype=precision, local_files_only=True, output_loading_info=True
            )
            model.to(self._device)
        except Exception as error:
            raise SetupError(f"the Qwen emotion model cannot be loaded: {error}") from error
        if loaded["missing_keys"]:
            raise SetupError(f"the Qwen emotion model has no tensor '{min(loaded['missing_keys'])}'")
        return model

    def prompt(self, description: str) -> list[int]:
        """Returns the token ids of the chat that asks about `description`.

        A special token such as <|im_end|> in the description is split after its first character and encoded
        in two parts, so that it stays plain text.
        """
        messages = [
            {"role": "system", "content": SYSTEM_PROMPT},
            {"role": "user", "content": self._special_token_start.sub(rf"\1{SPLIT_MARK}", description)},
        ]
        chat = self._tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
        parts = self._tokenizer(chat.split(SPLIT_MARK), add_special_tokens=False)["input_ids"]
        return [id_ for part in parts for id_ in part]

    def weights(self, description: str) -> list[float]:
        import torch

        ids = torch.tensor([self.prompt(description)], device=self._device)
        answer = self.model.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            do_sample=False,  # Greedy decoding lets a request's seed repeat its result.
            max_new_tokens=MAX_ANSWER_TOKENS,
            pad_token_id=self._tokenizer.eos_token_id,
        )
        return parse(self._tokenizer.decode(answer[0, ids.shape[1] :], skip_special_tokens=True), description)
