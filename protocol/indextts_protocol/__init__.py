"""The contract that the server and its callers share. It imports only the standard library."""

VERSION = "0.3.0"  # This is the release of every package. CHANGELOG.md has a section for it.
