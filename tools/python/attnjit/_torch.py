"""What the package asks of torch, without ever being the one to import it."""

import sys
from collections.abc import Iterable
from typing import Any

from ._errors import UnsupportedError

NO_GRADIENTS = "attnjit is for inference and computes no gradients"


def loaded() -> Any:
    """The torch module, or None."""
    return sys.modules.get("torch")


def is_tracing() -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and bool(torch.compiler.is_compiling())


def current_gpu() -> int | None:
    torch = sys.modules.get("torch")
    return int(torch.cuda.current_device()) if torch is not None and torch.cuda.is_initialized() else None


def stream_handle(stream: Any, gpu: int | None) -> int:
    """The CUstream of a handle or of a torch or CuPy stream. None is torch's current one, else the default stream."""
    if stream is not None:
        return int(getattr(stream, "cuda_stream", getattr(stream, "ptr", stream)))
    torch = sys.modules.get("torch")
    if gpu is None or torch is None or not torch.cuda.is_initialized():
        return 0
    return int(torch._C._cuda_getCurrentRawStream(gpu))  # The public way builds a Stream, which takes microseconds.


def refuse_gradients(tensors: Iterable[tuple[str, Any]]) -> None:
    torch = sys.modules.get("torch")
    if torch is None or not torch.is_grad_enabled():
        return
    for name, tensor in tensors:
        if getattr(tensor, "requires_grad", False):
            raise UnsupportedError(f"{name} requires grad, but {NO_GRADIENTS}; use torch.no_grad() or detach it")
