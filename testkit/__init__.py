"""The recordings, exports, servers and doubles that the tests and the tools share."""
