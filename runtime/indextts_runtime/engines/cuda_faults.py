"""Tells a fatal CUDA error from one that only its own call suffers.

After an illegal address or a failed assertion in a kernel, CUDA fails every later call of the process.
"""

import sys


def fatal_cuda_error() -> Exception | None:
    """Returns the error that has ended this process's use of a GPU, if one has. All engines share it."""
    torch = sys.modules.get("torch")  # A process that has not imported torch has not used a GPU.
    if torch is None or not torch.cuda.is_initialized():
        return None
    try:
        for card in range(torch.cuda.device_count()):
            if torch.cuda.memory_reserved(card):  # Waiting for an unused card would make a context on it.
                torch.cuda.synchronize(card)
    except Exception as error:
        return error
    return None
