"""The command line, and its connection to the server."""
