"""Defines how export reports a failure or a warning to its user."""

import sys


class ExportError(Exception):
    """Reports a failure that the user can act on. Its message is shown without a traceback."""


class GraphError(ExportError):
    """Reports that an engine cannot run the graphs rightly. The checkpoint is not at fault."""


def warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr, flush=True)
