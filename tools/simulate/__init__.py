"""Runs the real server, gateway and clients on a simulated card. Only the engines are replaced."""
