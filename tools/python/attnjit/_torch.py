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
    """Whether something records or replaces torch's operators, and so must see each of our calls as one."""
    torch = sys.modules.get("torch")
    if torch is None:
        return False
    if torch.compiler.is_compiling():
        return True
    core = torch._C
    if core._len_torch_dispatch_stack() or core._is_tracing():  # make_fx, fake tensors or any other mode; torch.jit
        return True
    # make_fx before dispatch. The first test is there because the second is slow.
    return bool(
        core._is_torch_function_mode_enabled()
        and core._dispatch_tls_is_dispatch_key_included(core.DispatchKey.PreDispatch)
    )


def needs_operator(tensors: Iterable[Any]) -> bool:
    """Whether a call on these torch tensors must go through torch's dispatcher, as they may have no memory."""
    torch = loaded()
    if not torch.compiler.is_compiling() and torch._C._are_functorch_transforms_active():
        raise UnsupportedError("attnjit has no rules for the transforms of torch.func, such as vmap; pass a batch")
    plain = (torch.Tensor, torch.nn.Parameter)
    return is_tracing() or any(type(tensor) not in plain or tensor.is_meta for tensor in tensors)


def current_gpu() -> int | None:
    torch = sys.modules.get("torch")
    return int(torch.cuda.current_device()) if torch is not None and torch.cuda.is_initialized() else None


def stream_handle(stream: Any, gpu: int | None) -> int | None:
    """The CUstream of a handle or of a torch or CuPy stream. None is torch's current one, else left to the tensors."""
    if stream is not None:
        return int(getattr(stream, "cuda_stream", getattr(stream, "ptr", stream)))
    torch = sys.modules.get("torch")
    if gpu is None or torch is None or not torch.cuda.is_initialized():
        return None
    return int(torch._C._cuda_getCurrentRawStream(gpu))  # The public way builds a Stream, which takes microseconds.


def has_graph_trees() -> bool:
    """Whether torch.compile makes CUDA graphs in this thread. They let no memory outlive the call that took it."""
    local = getattr(sys.modules.get("torch._inductor.cudagraph_trees"), "local", None)
    return any(each.tree_manager for each in getattr(local, "tree_manager_containers", {}).values())


def autocast_dtypes() -> list[Any]:
    """What autocast gives on a GPU and on the CPU, or False where it is off."""
    torch = loaded()
    return [torch.is_autocast_enabled(kind) and torch.get_autocast_dtype(kind) for kind in ("cuda", "cpu")]


def needs_gradients(values: Iterable[Any]) -> bool:
    return sys.modules["torch"].is_grad_enabled() and any(getattr(each, "requires_grad", False) for each in values)


def refuse_gradients(tensors: Iterable[tuple[str, Any]]) -> None:
    torch = sys.modules.get("torch")
    if torch is None or not torch.is_grad_enabled():
        return
    for name, tensor in tensors:
        if getattr(tensor, "requires_grad", False):
            raise UnsupportedError(f"{name} requires grad, but {NO_GRADIENTS}; use torch.no_grad() or detach it")
