"""The gateway's HTTP routes, their OpenAPI description, and the log of requests."""
