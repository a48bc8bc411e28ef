"""What the sparse models of transformers pass to attention: lists of keys, or of blocks."""

from __future__ import annotations

import functools
from typing import Any

import torch

from ._errors import UnsupportedError
from ._mask_rule import Rule

_COUNTS = "attnjit_token_counts"


def only_listed(mask: torch.Tensor, indices: torch.Tensor, keys: int) -> torch.Tensor:
    """Hides the keys that `indices`, `[batch, queries, count]`, does not name.

    These models expand K and V for each head, so a list for each query would read far more than the dense product.
    """
    if indices.ndim != 3:
        raise UnsupportedError(f"indices is {list(indices.shape)}; attnjit takes [batch, queries, count]")
    listed = indices.new_zeros((*indices.shape[:2], keys + 1), dtype=torch.bool)
    listed = listed.scatter(-1, indices.long().where(indices >= 0, keys), True)[:, None, :, :keys]
    return mask.where(listed, False if mask.dtype == torch.bool else -torch.inf)


def block_lists(config: Any, block_indices: torch.Tensor) -> dict[str, Any]:
    """The arguments for `[batch, kv_heads, queries, count]`. Short lists are padded, so that one kernel serves all."""
    if not hasattr(config, "index_block_size"):
        raise UnsupportedError("block_indices was given, and the model's config has no index_block_size")
    missing = max(0, config.index_topk_blocks - block_indices.shape[-1])
    selected = torch.nn.functional.pad(block_indices.int(), (0, missing), value=-1).transpose(1, 2)
    return {"select": {"unit": config.index_block_size, "per": "kv_head"}, "selected": selected}


def rule_beside_blocks(given: dict[str, Any], keys: int) -> Rule:
    """The mask of a layer that passes none. Its counts of real tokens start with one negative number for each row that
    a static cache has yet to fill."""
    if _COUNTS not in given:
        raise UnsupportedError("block_indices was given with no attention_mask, so the padding is unknown")
    counts = given[_COUNTS]
    last = counts.shape[1] - 1
    places = (torch.arange(keys, device=counts.device) - counts[:, :1]).clamp(max=last - 1)
    return Rule({"causal": True}, {"kv_lens": (last + counts[:, 0]).int()}, counts.diff().gather(1, places) > 0)


@functools.cache
def pass_counts_on(attention: Any) -> None:
    """MiniMax M3's attention class shows its padding only to its indexer."""
    forward = attention.forward

    @functools.wraps(forward)
    def forward_with_counts(self: Any, *args: Any, **kwargs: Any) -> Any:
        counts = kwargs.get("attention_mask")
        if self.config._attn_implementation == "attnjit" and getattr(counts, "ndim", None) == 2:
            kwargs[_COUNTS] = counts
        return forward(self, *args, **kwargs)

    attention.forward = forward_with_counts
