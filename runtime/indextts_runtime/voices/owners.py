"""Says which voices a request may reach, by the `owner` among its parameters."""

from collections.abc import Callable

from indextts_protocol.errors import Reason
from indextts_protocol.parameters import Parameters
from indextts_protocol.voices import folded_name

from ..errors import InvalidInput
from .store import Guard, VoiceStore
from .voice_file import Entry


class VisibleVoices:
    """The shared voices, and before them the owner's private ones.

    No other owner's folder is ever opened, so such a voice is in every way one that does not exist.
    """

    def __init__(self, shared: VoiceStore, parameters: Parameters) -> None:
        self.shared, self.owner = shared, parameters.owner
        self.own = shared.private_to(self.owner) if self.owner else shared
        self._administers = parameters.administers or not self.owner

    def store_of(self, name: str, input_name: str = "name") -> VoiceStore:
        """Returns the store in which to look for the name."""
        return self.own if self.owner and self.own.has(name, input_name) else self.shared

    def entries(self, only: str, checkpoint: Callable[[], None]) -> tuple[list[Entry], list[str]]:
        """As `VoiceStore.entries`."""
        shared, warnings = self.shared.entries(only, checkpoint)
        own, own_warnings = self.own.entries(only, checkpoint) if self.owner else ([], [])
        entries = shared + [self.listed(each, self.own) for each in own]
        by_name = {folded_name(each["name"]): each for each in entries}
        return sorted(by_name.values(), key=lambda each: each["name"].casefold()), warnings + own_warnings

    def listed(self, entry: Entry, store: VoiceStore) -> Entry:
        return entry if store == self.shared else entry | {"is_private": True}

    def guard_of(self, store: VoiceStore) -> Guard:
        """Returns what refuses a change to a shared voice by any but its owner or an administrator."""

        def guard(entry: Entry) -> None:
            if store == self.shared and not self._administers and entry.get("owner") != self.owner:
                problem = f"{entry['name']!r} is shared, and only its owner or an admin key may change it"
                raise InvalidInput("name", problem, Reason.NOT_ALLOWED)

        return guard

    def require_ownership(self, entry: Entry) -> None:
        if entry.get("owner") != self.owner:
            problem = f"{entry['name']!r} can be made private only by its owner"
            raise InvalidInput("name", problem, Reason.NOT_ALLOWED)
