"""Lets a process that holds many connections open enough files."""

import sys


def allow_many_files() -> int:
    """Raises the soft limit on open files, which is usually 1,024, and returns the new limit."""
    try:
        import resource

        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    except (ImportError, ValueError):  # Windows has no such limit, and macOS may refuse.
        return sys.maxsize
    return most_files
