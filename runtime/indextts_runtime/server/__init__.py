"""The supervisor behind the `serve` command, which starts, watches and stops the real `tritonserver`."""
