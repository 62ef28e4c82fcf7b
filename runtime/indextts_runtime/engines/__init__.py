"""The engines that compute the graphs: ONNX Runtime, TensorRT and PyTorch, behind one interface."""
