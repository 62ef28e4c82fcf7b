"""The addresses that the server listens on."""

import errno
import socket
from contextlib import ExitStack
from dataclasses import dataclass, replace

from ..errors import SetupError


@dataclass(frozen=True)
class Ports:
    """The host, and the ports of Triton's three services and of the supervisor's health.

    With a `monitor_host`, the metrics and the health are there, so that the others can stay on loopback.
    """

    host: str = "127.0.0.1"
    http: int = 8000
    grpc: int = 8001
    metrics: int = 8002
    health: int = 0
    monitor_host: str = ""

    def describe(self) -> str:
        named = {"gRPC": self.grpc, "HTTP": self.http, "metrics": self.metrics, "health": self.health}
        return ", ".join(f"{name} {self.address(port)}" for name, port in named.items())

    def host_of(self, port: int) -> str:
        return self.monitor_host or self.host if port in (self.metrics, self.health) else self.host

    def address(self, port: int) -> str:
        """Returns the address at which a client on this machine finds the port."""
        host = self.host_of(port)
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"

    def claimed(self) -> "Ports":
        """Checks that each port is free before the models are loaded. Port 0 becomes a free one."""
        found = {}
        with ExitStack() as held:
            for name in ("http", "grpc", "metrics", "health"):
                listener = held.enter_context(self.listen(name))
                found[name] = listener.getsockname()[1]
        return replace(self, **found)

    def listen(self, name: str) -> socket.socket:
        port, is_monitored = getattr(self, name), self.monitor_host and name in ("metrics", "health")
        option, host = ("--monitor-host", self.monitor_host) if is_monitored else ("--host", self.host)
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            return socket.create_server((host, port), family=family)
        except (OSError, OverflowError) as error:
            if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
                raise SetupError(
                    f"port {port} on {host} is already in use. "
                    f"Stop the program that holds it, or choose another with --{name}-port."
                ) from None
            raise SetupError(f"cannot listen on {option} {host}, --{name}-port {port}: {error}") from None
