"""Two kinds of sparse layer: one that attends to the keys that its indexer picks, and DeepSeek V4's."""

import torch
from torch import Tensor

import attnjit


class IndexedLayer:
    """Its latent cache and its index cache share one page table."""

    def __init__(
        self, planner: attnjit.Planner, spec: attnjit.Spec, caches: tuple[Tensor, Tensor, Tensor], max_keys: int
    ) -> None:
        self.attention, self.indexer = planner.load(spec), planner.load(spec, "select")
        self.index_writer = planner.load(spec.index_cache(), "append")
        self.cache, self.index_k, self.index_scales = caches
        self.max_keys = max_keys  # What a row of the page table has room for.

    def __call__(self, step: attnjit.Schedule, q: Tensor, index_q: Tensor, index_k: Tensor, weights: Tensor) -> Tensor:
        spec, batch, tokens = self.attention.spec, step.batch, len(q)
        self.index_writer.append(batch, k=index_k, k_cache=self.index_k, k_block_scales=self.index_scales)

        selected = q.new_empty((tokens, 1, spec.select["count"]), dtype=torch.int32)
        scores = q.new_empty(self.indexer.select_workspace_bytes(tokens, self.max_keys), dtype=torch.uint8)
        self.indexer.select(
            batch,
            q=index_q,
            weights=weights,
            k=self.index_k,
            k_block_scales=self.index_scales,
            selected=selected,
            workspace=scores,
        )

        out = q.new_empty((tokens, spec.heads, spec.v_head_dim))
        self.attention.run(step, q=q, k=self.cache, out=out, selected=selected)
        return out


def window_and_entries(
    q: Tensor,
    sinks: Tensor,
    positions: Tensor,
    keys: dict[str, Tensor],
    entries: dict[str, Tensor],
    ratio: int,
    window: int = 128,
) -> Tensor:
    """`keys` and `entries` are the two caches, each with its batch. If an indexer picks entries, add its `selected`."""
    finished = torch.stack([torch.zeros_like(positions), (positions + 1) // ratio], -1)
    near = attnjit.attention(q, **keys, v_head_dim=q.shape[-1], window=window, sinks=sinks, return_lse=True)
    far = attnjit.attention(q, **entries, v_head_dim=q.shape[-1], causal=False, key_ranges=finished, return_lse=True)
    return attnjit.merge([near, far])[0]
