"""Folds punctuation into the few marks that the models were trained on."""

import re

from ..traced import TracedText

FOLDS = {
    "...": "…",
    ",,,": "…",
    "……": "…",
    "。": ".",
    "！": "!",
    "？": "?",
    "\n": " ",
    **dict.fromkeys("：:；;，、", ","),
    **dict.fromkeys('"“”‘’（）()《》【】[]「」', "'"),
    **dict.fromkeys("·—～~", "-"),
}
FOLDABLE = re.compile("|".join(map(re.escape, FOLDS)))


def fold_punctuation(text: TracedText) -> TracedText:
    return text.replace(FOLDABLE, lambda match: FOLDS[match[0]])


def fold_string(text: str) -> str:
    return FOLDABLE.sub(lambda match: FOLDS[match[0]], text)
