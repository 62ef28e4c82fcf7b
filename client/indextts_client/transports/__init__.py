"""The two ways to reach a server, gRPC and HTTP. Both use NumPy arrays and the client's exceptions."""
