"""These tests cover how a request's audio is cut into chunks and assembled."""
