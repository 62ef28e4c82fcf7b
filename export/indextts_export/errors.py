"""Defines the error that export reports to its user."""


class ExportError(Exception):
    """Reports a failure that the user can act on. Its message is shown without a traceback."""
