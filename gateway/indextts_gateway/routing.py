"""Finds the servers of the model that a request names."""

from collections.abc import Mapping

from indextts_client import AsyncClient

from .errors import ApiError

ONLY_MODEL = "indextts"
# Without a table, these are listed for the programs that offer only what they find in the list.
OPENAI_MODELS = ("tts-1", "tts-1-hd", "gpt-4o-mini-tts")


class Models:
    """Takes a table of models, whose first is the default, or one client, which then answers to any name."""

    def __init__(self, offered: Mapping[str, AsyncClient] | AsyncClient) -> None:
        self._has_table = isinstance(offered, Mapping)
        self.clients = dict(offered) if isinstance(offered, Mapping) else {ONLY_MODEL: offered}

    @property
    def listed(self) -> list[str]:
        return [*self.clients, *(() if self._has_table else OPENAI_MODELS)]

    def find(self, name: str) -> str | None:
        """Returns the model that speaks for a request with this name."""
        if name and self._has_table:
            return name if name in self.clients else None
        return next(iter(self.clients))

    def require(self, name: str) -> str:
        if not (found := self.find(name)):
            message = f"model must be one of {', '.join(self.clients)}, not {name!r}"
            raise ApiError(404, message, "model_not_found", "model")
        return found

    def client(self, name: str) -> AsyncClient:
        return self.clients[self.require(name)]
