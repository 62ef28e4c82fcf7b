"""The gateway's HTTP routes, and their OpenAPI description."""
