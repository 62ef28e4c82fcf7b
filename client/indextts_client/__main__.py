"""Runs the command line as `python -m indextts_client`."""

from .cli import main

main()
