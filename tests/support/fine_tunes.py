"""Makes fine-tunes as their trainers do: adapters with the `peft` library, and vocabularies by training."""

import base64
import copy
import io
from collections import Counter
from itertools import pairwise

import torch
from torch import nn

from indextts_export.checkpoint import locate
from indextts_export.checkpoint.fine_tune_files import find_fine_tune
from indextts_export.checkpoint.reader import Checkpoint
from indextts_runtime.manifest.fine_tune import FineTune

TALKER_LAYERS = ["c_attn", "c_proj", "c_fc"]
FLOW_LAYERS = ["wqkv", "wo", "w1", "w2", "w3", "conv2"]


def files_of(directory, **options):
    """Finds a checkpoint's files, with the fine-tune of these options of `export` laid over them."""
    for name in {"gpt", "tokenizer"} & options.keys():
        options[name] = str(options[name])
    options["adapters"] = list(map(str, options.get("adapters", [])))
    return find_fine_tune(FineTune(**options)).over(locate.from_directory(directory))


def opened(directory, **options):
    return Checkpoint(files_of(directory, **options))


def module_of(state):
    """Builds a module that has these tensors, in layers of the official code's classes. It cannot be run."""
    from transformers.pytorch_utils import Conv1D

    root = nn.Module()
    for name, tensor in sorted(state.items(), key=lambda item: not item[0].endswith(".weight")):
        *path, leaf = name.split(".")
        parent = root
        for depth, part in enumerate(path, 1):
            if part not in parent._modules:
                is_weight = depth == len(path) and leaf == "weight" and tensor.ndim in (2, 3)
                has_bias = name.replace(".weight", ".bias") in state
                if not is_weight:
                    layer = nn.Module()
                elif tensor.ndim == 3:
                    layer = nn.Conv1d(tensor.shape[1], len(tensor), tensor.shape[2], bias=has_bias)
                elif ".h." in f".{name}":
                    layer = Conv1D(*tensor.shape[::-1])
                elif "embedding" in name:
                    layer = nn.Embedding(*tensor.shape)
                else:
                    layer = nn.Linear(*tensor.shape[::-1], bias=has_bias)
                parent.add_module(part, layer)
            parent = parent._modules[part]
        setattr(parent, leaf, nn.Parameter(tensor.clone(), requires_grad=False))
    return root


def with_adapter(state, layers, **settings):
    """Returns PEFT's model of these tensors, with an adapter that has seeded values in place of training."""
    from peft import LoraConfig, get_peft_model

    torch.manual_seed(0)
    config = LoraConfig(**{"r": 4, "lora_alpha": 6, "target_modules": layers} | settings)
    model = get_peft_model(module_of(state), config)
    for weight in model.parameters():
        if weight.requires_grad:
            weight.data += 0.05 * torch.randn_like(weight)
    return model


def merged_by_peft(model):
    return copy.deepcopy(model).merge_and_unload().state_dict()


def train_sentence_pieces(path, sentences):
    """Trains a vocabulary for IndexTTS-2, whose first ids are the start, the stop and the unknown."""
    from sentencepiece import SentencePieceTrainer

    SentencePieceTrainer.train(
        sentence_iterator=iter(sentences),
        model_writer=(model := io.BytesIO()),
        **{"model_type": "bpe", "vocab_size": 160, "hard_vocab_limit": False, "character_coverage": 1},
        **{"bos_id": 0, "eos_id": 1, "unk_id": 2, "num_threads": 1, "minloglevel": 2},
    )
    path.write_bytes(model.getvalue())
    return path


def train_byte_pairs(path, sentences, merges=60):
    """Trains a vocabulary for IndexTTS-2.5, whose bytes are in the official order."""
    tokens = [bytes([byte]) for byte in [*range(33, 256), *range(33)]]
    words = [[bytes([byte]) for byte in f" {word}".encode()] for word in " ".join(sentences).split()]
    for _ in range(merges):
        pair, _ = Counter(pair for word in words for pair in pairwise(word)).most_common(1)[0]
        tokens.append(b"".join(pair))
        for word in words:
            for at in reversed(range(len(word) - 1)):
                if tuple(word[at : at + 2]) == pair:
                    word[at : at + 2] = [tokens[-1]]
    ranks = enumerate(dict.fromkeys(tokens))
    path.write_bytes(b"".join(base64.b64encode(token) + f" {rank}\n".encode() for rank, token in ranks))
    return path
