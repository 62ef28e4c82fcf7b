"""Tells a failure that a harmed server may give from one that is always wrong."""

import httpx2

PATIENCE_SECONDS = 120  # A caller who has no answer by then has been left hanging.


class Failed(Exception):
    """The caller was told of a failure. That is right only while a process is being harmed."""


def require(answer: httpx2.Response, status: int) -> None:
    if answer.status_code != status:
        answer.read()
        assert answer.status_code >= 500, answer.text
        raise Failed(f"{answer.status_code} {answer.text}")
