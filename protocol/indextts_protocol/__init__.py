"""The contract that the server and its callers share. It imports only the standard library."""
