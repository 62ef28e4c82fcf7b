"""Imitates `torch.cuda` for one process. It is patched in from outside, so the engines' CUDA branches run.

A tensor on a card is a meta tensor with a block of that card's allocator. Reading one gives zeros.
"""

import threading
import weakref
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import count
from types import SimpleNamespace
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from .allocator import Block, CachingAllocator

HOST_READS = {"cpu", "item", "tolist", "__bool__", "__int__", "__float__"}
IN_PLACE = {"copy_", "add_", "zero_", "fill_", "scatter_", "index_add_", "index_copy_", "index_select"}
IN_PLACE |= {"__iadd__", "__setitem__"}


class RuleBroken(Exception):
    """On a GPU this would be an error, a wrong result or a stall."""


@dataclass(eq=False)
class Stream:
    """Imitates a CUDA stream, and counts how often it was waited for."""

    cuda: "Cuda"
    card: int
    cuda_stream: int  # The handle, which is 0 for a card's default stream.
    waits: int = 0

    def synchronize(self):
        self.cuda.require(not self.cuda.thread.capture, "a synchronisation during a capture")
        self.waits += 1


@dataclass(eq=False)
class Memory:
    """Stands for the memory behind a tensor and its views."""

    card: int
    block: Block
    pool: int | None
    is_freed: bool = False
    stream: Stream | None = None  # The last to use it, and how often that had been waited for by then.
    waits: int = 0

    @property
    def is_busy(self):
        return self.stream is not None and self.stream.waits == self.waits


@dataclass(eq=False)
class Graph:
    """Imitates a CUDA graph, and remembers the memory that its capture used."""

    cuda: "Cuda"
    pool: int | None = None
    card: int = 0
    used: set = field(default_factory=set)
    launches: list = field(default_factory=list)

    def replay(self):
        lost = [memory for memory in self.used if memory.is_freed and memory.pool is None]
        self.cuda.require(not lost, "a CUDA graph was replayed on memory that had been freed")
        self.cuda.launch(self.cuda.current_stream(self.card), self.used)
        self.cuda.launches += self.launches


class ThreadState(threading.local):
    """A new thread has card 0 and the default streams, whatever the thread that started it had."""

    def __init__(self):
        self.card, self.streams, self.capture = 0, {}, None


class Cuda:
    """Imitates the cards of one machine, and notes each rule that is broken on them."""

    def __init__(self, card_bytes, cards=2):
        self.card_bytes, self.thread = card_bytes, ThreadState()
        self.allocators = [CachingAllocator(card_bytes) for _ in range(cards)]
        self.broken = []  # Kept as well as raised, since a batch that fails is tried again in silence.
        self.captures = 0
        self.taken_bytes = 0  # Other processes and this one's context hold so much of each card.
        self.launches = []  # The name and the bytes of each torch call and each graph that has run.
        self._defaults = [Stream(self, card, 0) for card in range(cards)]
        self._streams, self._capture_stream = {}, None
        self._numbers, self._graphs_in_pool = count(1), Counter()
        self._memories, self._addresses = {}, {}

    @contextmanager
    def installed(self):
        card = SimpleNamespace(total_memory=self.card_bytes, name="Double", major=8, minor=9, is_integrated=0)
        functions = {
            "is_available": lambda: True,
            "device_count": lambda: len(self.allocators),
            "get_device_properties": lambda place: card,
            "mem_get_info": lambda place: (self.card_bytes - self.taken_bytes, self.card_bytes),
            "set_device": lambda place: setattr(self.thread, "card", self._card(place)),
            "Stream": self.new_stream,
            "set_stream": self.set_stream,
            "current_stream": self.current_stream,
            "synchronize": self.synchronize,
            "set_per_process_memory_fraction": self._set_fraction,
            "graph_pool_handle": lambda: next(self._numbers),
            "CUDAGraph": lambda: Graph(self),
            "graph": self._capture,
        }
        run = threading.Thread.run

        def run_with_cards(thread):
            with CardTensors(self):
                run(thread)

        with ExitStack() as stack:
            stack.enter_context(mock.patch.multiple(torch.cuda, **functions))
            stack.enter_context(mock.patch.object(torch.version, "cuda", "13.0"))
            stack.enter_context(mock.patch.object(threading.Thread, "run", run_with_cards))
            stack.enter_context(CardTensors(self))
            yield self

    @property
    def bytes_in_use(self):
        return sum(memory.block.size for memory in self._memories.values())

    def require(self, condition, fault):
        if not condition:
            self.broken.append(fault)
            raise RuleBroken(fault)

    def new_stream(self, device=None):
        stream = Stream(self, self._card(device), next(self._numbers))
        self._streams[stream.cuda_stream] = stream
        return stream

    def set_stream(self, stream):
        self.thread.card, self.thread.streams[stream.card] = stream.card, stream

    def current_stream(self, device=None):
        card = self._card(device)
        return self.thread.streams.get(card, self._defaults[card])

    def stream_of(self, handle):
        return self._streams[handle] if handle else self._defaults[self.thread.card]

    def synchronize(self, device=None):
        for stream in [*self._defaults, *self._streams.values()]:
            if stream.card == self._card(device):
                stream.synchronize()

    def launch(self, stream, memories, name=None, size=0):
        """A kernel. torch's own streams do not wait for one another, nor for the default stream."""
        self.require(all(memory.card == stream.card for memory in memories), "memory of another card")
        noted = [(name, size)] if name else []
        if graph := self.thread.capture:
            self.require(stream is self.current_stream(graph.card), "a kernel that escapes the capture")
            graph.used.update(memories)
            graph.launches += noted
            return
        self.launches += noted
        for memory in memories:
            self.require(memory.stream is stream or not memory.is_busy, "a race between two streams")
            memory.stream, memory.waits = stream, stream.waits

    def allocate(self, size, card):
        return self.allocators[card].allocate(size, self.current_stream(card), self._pool())

    def adopt(self, tensor, card, block=None):
        """Puts a meta tensor on a card, until it and all its views have gone."""
        storage = tensor.untyped_storage()
        memory = Memory(card, block or self.allocate(storage.nbytes(), card), self._pool())
        self._memories[id(storage)] = memory
        weakref.finalize(storage, self._free, id(storage))
        return memory

    def memory_of(self, tensor):
        return self._memories.get(id(tensor.untyped_storage()))

    def address_of(self, tensor):
        memory = self.memory_of(tensor)
        address = memory.block.address + tensor.storage_offset() * tensor.element_size()
        self._addresses[address] = memory
        return address

    def memory_at(self, address):
        self.require(not self._addresses[address].is_freed, "the address of memory that had been freed")
        return self._addresses[address]

    def _free(self, key):
        memory = self._memories.pop(key)
        memory.is_freed = True
        self.allocators[memory.card].free(memory.block)

    def _pool(self):
        return self.thread.capture and self.thread.capture.pool

    def _card(self, place):
        index = place if place is None or isinstance(place, int) else torch.device(place).index
        return self.thread.card if index is None else index

    def _set_fraction(self, fraction, device=None):
        self.allocators[self._card(device)].limit = int(fraction * self.card_bytes)

    @contextmanager
    def _capture(self, graph, pool=None, stream=None, capture_error_mode="global"):
        self._capture_stream = self._capture_stream or self.new_stream()
        stream = stream or self._capture_stream
        allocator, before = self.allocators[stream.card], self.current_stream()
        self.synchronize()
        allocator.empty_cache()
        graph.card, graph.pool = stream.card, pool or next(self._numbers)
        self.require(graph.pool not in allocator.dead_pools, "a capture into a pool whose graphs have died")
        self._graphs_in_pool[graph.pool] += 1
        weakref.finalize(graph, self._leave_pool, allocator, graph.pool)
        self.set_stream(stream)
        self.thread.capture = graph
        self.captures += 1
        try:
            yield
        finally:
            self.thread.capture = None
            self.set_stream(before)

    def _leave_pool(self, allocator, pool):
        self._graphs_in_pool[pool] -= 1
        if not self._graphs_in_pool[pool]:
            allocator.dead_pools.add(pool)


class CardTensors(TorchFunctionMode):
    """Turns each torch call that names a card, or a tensor on one, into allocations and a launch."""

    def __init__(self, cuda):
        super().__init__()
        self.cuda = cuda

    def __torch_function__(self, function, types, args=(), kwargs=None):
        cuda, name, kwargs = self.cuda, function.__name__, kwargs or {}
        tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        used = [memory for memory in map(cuda.memory_of, tensors) if memory]
        card = used[0].card if used else None
        if _is_card(kwargs.get("device")):
            card, kwargs = cuda._card(kwargs["device"]), kwargs | {"device": "meta"}
        elif name == "to" and args[1:] and _is_card(args[1]):
            card, args = cuda._card(args[1]), (args[0], "meta", *args[2:])
        if card is None:
            return function(*args, **kwargs)
        if name == "data_ptr":
            return cuda.address_of(args[0])

        stream = cuda.current_stream(card)
        if len(used) < len(tensors):
            cuda.require(not cuda.thread.capture, "a copy from the host during a capture")
        if name in HOST_READS:
            cuda.require(not cuda.thread.capture, "a read on the host during a capture")
            cuda.launch(stream, used, "read on the host")
            stream.synchronize()
            return function(torch.zeros(args[0].shape, dtype=args[0].dtype))
        result = function(*args, **kwargs)
        made = [x for x in tree_leaves(result) if isinstance(x, torch.Tensor) and not cuda.memory_of(x)]
        new = [cuda.adopt(tensor, card) for tensor in made]
        if (new and name != "empty") or name in IN_PLACE:
            # An assignment writes only what it is given, however large the tensor that it indexes.
            moved = tensors[-1:] * 2 if name == "__setitem__" else tensors + made
            cuda.launch(stream, used + new, name, sum(x.nbytes for x in moved))
        return result


def _is_card(place):
    return isinstance(place, str | torch.device) and str(place).startswith("cuda")
