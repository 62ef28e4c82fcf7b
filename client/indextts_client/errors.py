class CommandError(Exception):
    """A failure that the user can act on. Its message is shown without a traceback."""
