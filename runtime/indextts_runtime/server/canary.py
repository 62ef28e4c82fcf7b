"""Tells one failed request from a server that fails them all, by sending one that is known to work."""

import threading

from ..gate import AdmissionGate
from .local_client import internal_error
from .ports import Ports


class Canary:
    """Sends its request after a model has reported an unexpected error, and has only one in flight."""

    def __init__(self, gate: AdmissionGate, ports: Ports) -> None:
        self._gate, self._ports = gate, ports
        self._caller = threading.Thread()
        self._error: str | None = None

    def fault(self) -> str | None:
        if self._error:
            return (
                f"after an unexpected error, the server fails a request that it once served ({self._error})"
            )
        if not self._caller.is_alive() and self._gate.take_failure():
            self._caller = threading.Thread(target=self._call, name="canary", daemon=True)
            self._caller.start()
        return None

    def _call(self) -> None:
        # The request may have shared a batch with one that fails, so only a second failure counts.
        self._error = internal_error(self._ports) and internal_error(self._ports)
