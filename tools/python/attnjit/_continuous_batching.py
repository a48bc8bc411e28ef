"""transformers' continuous batching, as in `generate_batch`: its cache, and the choices that it makes by our name."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from transformers import AttentionInterface
from transformers.generation.continuous_batching import ContinuousBatchingManager, cache, initialization

from . import _functional

PAGED_NAME = "paged|attnjit"  # Newer versions of transformers drop the prefix.


def _is_ours(config: Any) -> bool:
    return getattr(config, "_attn_implementation", None) in ("attnjit", PAGED_NAME)


def _stand_in(owner: Any, name: str, is_ours: Callable[..., bool], instead: Callable[..., Any]) -> None:
    """Other implementations keep the function that `owner` has, if this version of transformers has it."""
    if (original := getattr(owner, name, None)) is None:
        return

    @functools.wraps(original)
    def either(*args: Any, **kwargs: Any) -> Any:
        return (instead if is_ours(*args, **kwargs) else original)(*args, **kwargs)

    setattr(owner, name, either)


def _switch(manager: Any, model: Any, *ignored: Any, **also_ignored: Any) -> None:
    if "paged|sdpa" in AttentionInterface() and model.config._attn_implementation != PAGED_NAME:
        manager._original_attn_impl = model.config._attn_implementation
        model.set_attn_implementation(PAGED_NAME)


def enrol() -> None:
    """transformers would switch to FlashAttention or refuse us, and keeps block tables and CUDA graphs for that."""

    def by_model(manager: Any, model: Any, *args: Any, **kwargs: Any) -> bool:
        return _is_ours(model.config)

    def by_config(config: Any = None, *args: Any, **kwargs: Any) -> bool:
        return _is_ours(config)

    _stand_in(ContinuousBatchingManager, "switch_to_cb_friendly_attn", by_model, _switch)
    for module in (cache, initialization):
        _stand_in(module, "is_flash_attention_requested", by_config, lambda *args, **kwargs: True)
    for name in ("ensure_decode_fast_path_is_available", "ensure_block_table_is_available"):
        _stand_in(initialization, name, by_config, _allow_block_tables)


def _allow_block_tables(config: Any, settings: Any, *ignored: Any, **also_ignored: Any) -> None:
    """The ring in which transformers keeps a window's keys has no block table."""
    kinds = getattr(config, "layer_types", None) or [
        "sliding" if getattr(config, "sliding_window", None) else "full_attention"
    ]
    if set(kinds) != {"full_attention"}:
        settings.max_blocks_per_request = 0


def _as_newer_versions_give(layer: int, k: torch.Tensor, v: torch.Tensor, given: dict[str, Any]) -> dict[str, Any]:
    """In those, the model has asked the cache for all this before it calls attention."""
    pages, window = given["cache"], given["cache"].sliding_windows[layer]
    offsets = given["cu_seq_lens_k"]
    if isinstance(offsets, dict):
        offsets = offsets["sliding_attention" if window > 1 else "full_attention"]
    step = {**given, "cu_seq_lens_k": offsets, "sliding_window": window if window > 1 else None, "k": k, "v": v}
    if given.get("block_table") is None:
        rows = pages.update(
            k.transpose(0, 1)[None], v.transpose(0, 1)[None], layer, given["read_index"], given["write_index"]
        )
        return {**step, "k": rows[0], "v": rows[1]}
    group, member = pages.layer_index_to_group_indices[layer]
    k_cache, v_cache = (x[member].unflatten(0, (-1, pages.block_size)) for x in (pages.key_cache, pages.value_cache))
    return {**step, "block_table": given["block_table"][group], "k_cache": k_cache, "v_cache": v_cache}


@torch.compiler.disable
def _decode_in_place(q: torch.Tensor, step: dict[str, Any]) -> dict[str, Any]:
    """Each request has one new token, which this writes to its page."""
    requests, k_cache, v_cache = len(q), step["k_cache"], step["v_cache"]
    batch = {
        "q_lens": torch.ones(requests, dtype=torch.int32, device=q.device),
        "kv_lens": step["cu_seq_lens_k"][: requests + 1].diff().int(),
        "page_table": step["block_table"][:requests],
    }
    k, v = (step[name][:, None].to(k_cache.dtype) for name in ("k", "v"))
    _functional.append(batch, {}, k=k, v=v, k_cache=k_cache, v_cache=v_cache)
    return {"q": q[:, None], "k": k_cache, "v": v_cache, **batch}


def arguments(layer: Any, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, given: dict[str, Any]) -> dict[str, Any]:
    """Those of `attnjit.attention`, for the `[tokens, heads, channels]` of one step."""
    step = _as_newer_versions_give(layer.layer_idx, k, v, given) if "cache" in given else {**given, "k": k, "v": v}
    mask = {"window": step.get("sliding_window") or getattr(layer, "sliding_window", None)}
    if step.get("block_table") is not None:
        return {"mask": mask, **_decode_in_place(q, step)}
    offsets = {"q_indptr": step["cu_seq_lens_q"], "kv_indptr": step["cu_seq_lens_k"]}
    return {"mask": mask, "q": q, "k": step["k"], "v": step["v"], **offsets}
