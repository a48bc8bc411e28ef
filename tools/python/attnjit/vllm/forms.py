"""The forms in which one layer is run, and the spec of each."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch

from attnjit import Spec

CACHE_DTYPES = {
    "auto": None,
    "float16": torch.float16,
    "bfloat16": torch.bfloat16,
    "fp8": torch.float8_e4m3fn,
    "fp8_e4m3": torch.float8_e4m3fn,
    "fp8_e5m2": torch.float8_e5m2,
}


class Mask(enum.Enum):
    CAUSAL = enum.auto()
    TWO_WAY = enum.auto()
    SPANS = enum.auto()  # Causal, but a token of an image sees the whole image.
    SHARDED = enum.auto()  # Causal, over this GPU's share of the keys.


class Shard(NamedTuple):
    """Under context parallelism, `gpus` take turns to cache `run` tokens. Each attends with the heads of them all."""

    rank: int = 0
    gpus: int = 1
    run: int = 1


class Form(NamedTuple):
    operation: str
    page_size: int
    mask: Mask = Mask.CAUSAL
    shard: Shard = Shard()
    fp8_queries: bool = False


def spec_of(layer: Mapping[str, Any], window: int | None, form: Form) -> Spec:
    """`layer` holds the keys that all forms share."""
    keys = {
        **layer,
        "heads": layer["heads"] * form.shard.gpus,
        "page_size": form.page_size,
        "mask": {"causal": form.mask is Mask.CAUSAL, "window": window},
        **_hook(window, form),
    }
    if form.fp8_queries:
        keys.update(dtype="fp8_e4m3", out_dtype=layer["dtype"])
    return Spec(keys)


def _hook(window: int | None, form: Form) -> dict[str, Any]:
    """How far ahead a query sees, where that is neither its own key nor the last."""
    if form.mask is Mask.TWO_WAY and window:
        return {"mask_mod": f"kv_pos < q_pos + {window}"}
    if form.mask is Mask.SPANS:
        return {
            "mask_mod": "kv_pos <= q_pos || kv_pos <= span_ends[q_indptr[request + 1] - kv_lens[request] + q_pos]",
            "tensors": dict.fromkeys(("span_ends", "q_indptr", "kv_lens"), "int32"),
        }
    if form.mask is Mask.SHARDED:
        rank, gpus, run = form.shard
        key = f"(kv_pos / {run} * {gpus} + {rank}) * {run} + kv_pos % {run}"
        return {
            "mask_mod": f"{key} <= q_pos + whole_lens[request] - kv_lens[request]",
            "tensors": dict.fromkeys(("whole_lens", "kv_lens"), "int32"),
        }
    return {}
