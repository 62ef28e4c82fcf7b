"""Runs the command line as `python -m indextts_cli`."""

from .main import main

if __name__ == "__main__":  # The processes that export starts import this module too.
    main()
