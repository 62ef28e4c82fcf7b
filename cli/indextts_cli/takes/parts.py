"""A line of the script, with what is known of its takes while a run is planned."""

from dataclasses import dataclass
from typing import Generic

from ..bulk.utterances import U
from .fingerprints import Request
from .script import Entry
from .store import Take


@dataclass(eq=False)
class Part(Generic[U]):
    """`take` is None until the line has one that stays. Until then, `reason` says why it is spoken again."""

    line: U
    number: int
    request: Request
    exact_fingerprint: str
    entry: Entry
    take: Take | None = None
    seed: int | None = None  # It had this one, and keeps it unless it is retaken.
    reason: str = ""
    is_outdated: bool = False  # Its last take is not just missing, but no longer right.

    @property
    def key(self) -> str:
        assert self.take
        return self.take.key

    def give(self, take: Take) -> None:
        self.take, self.seed = take, take.seed
        self.entry.keys = [*(key for key in self.entry.keys if key != take.key), take.key]
