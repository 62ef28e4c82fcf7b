"""Loads the judges' models from the hub or from a folder."""

from typing import Any

import torch
from transformers.utils import logging

from ..errors import CommandError, Exit

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def load(kind: Any, name: str, option: str) -> Any:
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        return kind.from_pretrained(name)
    except (OSError, ValueError, TypeError) as error:
        reason = str(error).strip().splitlines()[0]
        raise CommandError(f"cannot load {name}; {option} names another. {reason}", Exit.MISSING) from error
