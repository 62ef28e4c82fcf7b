"""Turns the signals that stop the server into an exception, and holds them back during a clean-up."""

import signal
from types import FrameType

STOP_SIGNALS = [signal.SIGINT, signal.SIGTERM]
if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Under nohup it is ignored, and stays so.
    STOP_SIGNALS.append(signal.SIGHUP)

_deferred: list[int] = []


class Stop(BaseException):
    """A signal has asked the server to stop."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number


def heed_signals() -> None:
    """Makes the next signal raise `Stop`. One that was deferred raises it now."""
    for number in STOP_SIGNALS:
        signal.signal(number, _stop)
    if _deferred:
        _stop(_deferred.pop(), None)


def defer_signals() -> None:
    """Keeps signals for later. One must not interrupt the clean-up, nor be lost if a restart follows."""
    for number in STOP_SIGNALS:
        signal.signal(number, lambda number, frame: _deferred.append(number))


def _stop(number: int, frame: FrameType | None) -> None:
    defer_signals()
    raise Stop(number)
