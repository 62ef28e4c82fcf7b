"""A description in words to eight emotion weights, by the checkpoint's Qwen model."""

import re
from functools import cached_property
from pathlib import Path
from typing import Any

from ..errors import SetupError
from ..inputs.params import MAX_EMOTION

QWEN = "emotion_text/1/qwen"
SYSTEM_PROMPT = "文本情感分类"
MAX_ANSWER_TOKENS = 256  # An answer takes about 80.
SEAM = "\ud800"  # No UTF-8 input holds a lone surrogate.

CHINESE = ["高兴", "愤怒", "悲伤", "恐惧", "反感", "低落", "惊讶", "自然"]
ENGLISH = ["happy", "angry", "sad", "afraid", "disgusted", "melancholic", "surprised", "calm"]
PLACES = {name: place for names in (CHINESE, ENGLISH) for place, name in enumerate(names)}
SAD, MELANCHOLIC, CALM = (PLACES[name] for name in ("sad", "melancholic", "calm"))
# The model answers "sad" for these too.
MELANCHOLY_WORDS = ("低落", "melancholy", "melancholic", "depression", "depressed", "gloomy")

NAME = f"(?<![a-z])({'|'.join(PLACES)})(?![a-z])"
WEIGHT = re.compile(NAME + r"""["']?\s*[:：=]\s*["']?([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)""")
LABEL = re.compile(NAME + r"""(?!["']?\s*[:：=])""")  # A name that is a value, or the whole answer.


def parse(answer: str, description: str) -> list[float]:
    """The answer is meant to be JSON, but may be cut short, fenced, or only an emotion's name."""
    answer = answer.rpartition("</think>")[2].lower()
    weights = [0.0] * len(CHINESE)
    numbers = WEIGHT.findall(answer)
    for name, number in numbers:
        weights[PLACES[name]] = max(0.0, min(float(number), MAX_EMOTION))
    if not any(weights):
        for name in LABEL.findall(answer):
            weights[PLACES[name]] = 1.0
    if any(word in description.lower() for word in MELANCHOLY_WORDS):
        weights[SAD], weights[MELANCHOLIC] = weights[MELANCHOLIC], weights[SAD]
    if not any(weights):
        weights[CALM] = 1.0
    return weights


class EmotionReader:
    def __init__(self, folder: Path, device: str = "cpu") -> None:
        try:
            import transformers
        except ImportError:
            raise SetupError(
                'emotion from text needs the emotion extra. In a checkout: pip install ".[emotion]"'
            ) from None
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._folder, self._device = folder, device
        self._models: Any = transformers.AutoModelForCausalLM
        try:
            self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder, local_files_only=True)
        except Exception as error:  # Its errors are of many kinds.
            raise SetupError(f"the Qwen emotion model's tokenizer cannot be loaded: {error}") from error
        if not self._tokenizer.chat_template:
            raise SetupError("the Qwen emotion model has no chat_template.jinja")
        marks = "|".join(map(re.escape, self._tokenizer.get_added_vocab()))
        self._marks = re.compile(f"(?=(?:{marks}))(.)", re.DOTALL)

    @cached_property
    def model(self) -> Any:
        precision = "float32" if self._device == "cpu" else "float16"
        try:
            model, loaded = self._models.from_pretrained(
                self._folder, dtype=precision, local_files_only=True, output_loading_info=True
            )
            model.to(self._device)
        except Exception as error:
            raise SetupError(f"the Qwen emotion model cannot be loaded: {error}") from error
        if loaded["missing_keys"]:
            raise SetupError(f"the Qwen emotion model has no tensor '{min(loaded['missing_keys'])}'")
        return model

    def prompt(self, description: str) -> list[int]:
        """A mark such as <|im_end|> in the description is encoded in two parts, and so stays text."""
        messages = [
            {"role": "system", "content": SYSTEM_PROMPT},
            {"role": "user", "content": self._marks.sub(rf"\1{SEAM}", description)},
        ]
        chat = self._tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
        parts = self._tokenizer(chat.split(SEAM), add_special_tokens=False)["input_ids"]
        return [id_ for part in parts for id_ in part]

    def weights(self, description: str) -> list[float]:
        import torch

        ids = torch.tensor([self.prompt(description)], device=self._device)
        answer = self.model.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            do_sample=False,  # So that a seed repeats a result.
            max_new_tokens=MAX_ANSWER_TOKENS,
            pad_token_id=self._tokenizer.eos_token_id,
        )
        return parse(self._tokenizer.decode(answer[0, ids.shape[1] :], skip_special_tokens=True), description)
