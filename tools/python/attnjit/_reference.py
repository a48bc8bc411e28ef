"""The float64 reference of tools/reference, on the arguments of `attention`."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any, Literal, overload

from . import _adapt, _core, _eager, _fields, _torch
from ._functional import in_plain_terms, split_arguments
from ._layer import add_lengths
from ._planner import open_site

if TYPE_CHECKING:
    from torch import Tensor


@overload
def reference(
    q: Tensor, k: Tensor, v: Tensor | None = None, *, return_lse: Literal[False] = False, **options: Any
) -> Tensor: ...
@overload
def reference(
    q: Tensor, k: Tensor, v: Tensor | None = None, *, return_lse: Literal[True], **options: Any
) -> tuple[Tensor, Tensor]: ...
def reference(
    q: Tensor, k: Tensor, v: Tensor | None = None, *, return_lse: bool = False, **options: Any
) -> Tensor | tuple[Tensor, Tensor]:
    """What `attention` approximates for the same arguments, as float64 on q's device.

    It is computed on the CPU, one row at a time, and refuses a bad length or page id by name.
    """
    plain, _ = in_plain_terms(q, options)  # How the work is launched does not change the exact result.
    text, given = split_arguments(q, k, v, plain)
    _torch.refuse_gradients(given.items())
    on_host = _adapt.with_whole_latents({name: tensor.cpu() for name, tensor in given.items()})
    keys, tensors, channels = _eager.adapted(text, on_host)
    spec = _eager.spec_of(json.dumps(keys), _eager.infer_spec(keys, tensors))
    queries = tensors["q"]
    batch = {name: tensors.pop(name) for name in _fields.names("Batch") if name in tensors}
    add_lengths(batch, queries.shape, tensors["k"].shape, queries.device, may_keep=False)

    float64 = _torch.loaded().float64
    out = queries.new_empty((*queries.shape[:-1], spec.v_head_dim), dtype=float64)
    lse = queries.new_empty(queries.shape[:-1], dtype=float64)
    _core.reference(spec._native, batch, tensors, open_site(q.device if q.is_cuda else "emulator"), out, lse)
    out = out[..., :channels].contiguous().to(q.device)
    return (out, lse.to(q.device)) if return_lse else out
