"""Defines the error that export reports to its user."""


class ExportError(Exception):
    """Reports a failure that the user can act on. Its message is shown without a traceback."""


class GraphError(ExportError):
    """Reports that an engine cannot run the graphs rightly. The checkpoint is not at fault."""
