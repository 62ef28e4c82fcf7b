"""Gives each row of the decoder's batch its part of the KV cache: pages on `torch`, and elsewhere a slot."""

from ...repository.parts import Repository
from .interface import BatchCache
from .linear import LinearCache
from .paged import PagedCache


def open_batch_cache(repository: Repository) -> BatchCache:
    graph = repository.manifest.graphs["gpt"]
    kind = PagedCache if graph.is_paged else LinearCache
    return kind(repository.device, graph, repository.memory_plan.cache)
