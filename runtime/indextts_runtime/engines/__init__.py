"""Runs exported graphs on ONNX Runtime, TensorRT or PyTorch, behind one interface.

To add an engine:

1. Implement the two protocols of `interface.py` in a new module here: a `Device`, which opens graphs and owns
   memory, and an `Engine`, which runs one graph. `onnx_cpu.py` is a complete example. On a GPU, inherit the
   buffers and the stream from `TorchMemory`. To get CUDA graph capture, inherit from `CudaGraphDevice` and
   return a `CudaGraphEngine`, as `torch_program.py` does.
2. Add the engine's name to `ENGINES`, `MODULES` and `open_device` in `selection.py`.
3. Teach `indextts_export` to write graphs for it. `target_choice.py` says which devices and precisions it
   takes, `passes/lowering.py` which form of attention it gets, and `repository/graph_file.py` which file
   format it reads and which device checks that file.
4. Add the name to the choices of `--engine`, in `indextts_client/options/server.py`.
"""
