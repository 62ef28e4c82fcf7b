"""Downloads the trained models that tests use: `python hub_models.py REPOSITORY FILE...`"""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path
from unittest import SkipTest

WHISPER_FILES = [
    "config.json",
    "generation_config.json",
    "model.safetensors",
    "normalizer.json",
    "preprocessor_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
]


@cache
def _download(*arguments):
    """In another process, because this one's hub library has been told that it is offline."""
    online = {name: value for name, value in os.environ.items() if name != "HF_HUB_OFFLINE"}
    return subprocess.run([sys.executable, __file__, *arguments], env=online, capture_output=True, text=True)


def model_folder(repository, *files):
    if (result := _download(repository, *files)).returncode:
        raise SkipTest(f"{repository} cannot be downloaded: {result.stderr.strip().splitlines()[-1]}")
    return result.stdout.strip()


def whisper_folder():
    return model_folder("openai/whisper-tiny", *WHISPER_FILES)


if __name__ == "__main__":
    from huggingface_hub import hf_hub_download

    paths = [Path(hf_hub_download(sys.argv[1], name)) for name in sys.argv[2:]]
    print(paths[0].parent)
