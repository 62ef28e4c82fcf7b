"""These tests cover how checkpoints are downloaded, read and refused."""
