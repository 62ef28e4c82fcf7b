"""These tests cover the torch, TensorRT and CUDA engines, without a GPU."""
