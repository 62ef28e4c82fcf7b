"""Times this server's presets beside the official code and its peers: `make bench`."""
