"""What the Triton models run, and the supervisor that starts the server."""
