"""The forms in which one layer is run, and the spec of each."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch

from attnjit import Spec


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

    def share_of(self, tokens: torch.Tensor) -> torch.Tensor:
        """How many of a request's first tokens this GPU caches."""
        turn = self.run * self.gpus
        return tokens // turn * self.run + (tokens % turn - self.rank * self.run).clamp(0, self.run)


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
        "mask": {
            "causal": form.mask is Mask.CAUSAL,
            "window": window,
            "window_right": window - 1 if window and form.mask is Mask.TWO_WAY else None,
            "range": form.mask in (Mask.SPANS, Mask.SHARDED),
        },
    }
    if form.fp8_queries:
        keys.update(dtype="fp8_e4m3", out_dtype=layer["dtype"])
    return Spec(keys)
