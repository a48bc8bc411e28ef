"""The arguments of each operation. Names and shapes are those of the C++ structs in include/attnjit/."""

from typing import Any, NamedTuple, Protocol, TypedDict


class Tensor(Protocol):
    """A torch, CuPy, JAX or NumPy array, or anything else that speaks DLPack."""

    def __dlpack__(self, *args: Any, **kwargs: Any) -> Any: ...


class Capacity(NamedTuple):
    """The largest batch that a workspace and a captured graph must serve."""

    requests: int
    query_tokens: int
    max_q_len: int | None = None
    max_sms: int | None = None
    splits: int | None = None
    prefill_keys: int | None = None


class Batch(TypedDict, total=False):
    """Where each request's queries and keys are: int32 tensors for one query form and one key form."""

    q_indptr: Tensor | None
    q_lens: Tensor | None
    page_table: Tensor | None
    kv_lens: Tensor | None
    page_indptr: Tensor | None
    page_indices: Tensor | None
    last_page_len: Tensor | None
    v_page_table: Tensor | None
    kv_indptr: Tensor | None
    cache_rows: Tensor | None
    live_requests: Tensor | None
    q_positions: Tensor | None
    key_ranges: Tensor | None


class KeyScales(TypedDict, total=False):
    k_scale: Tensor | None
    k_block_scales: Tensor | None
    k_tail: Tensor | None


class Scales(KeyScales, total=False):
    q_scale: Tensor | None
    v_scale: Tensor | None
    v_block_scales: Tensor | None


class Placement(TypedDict, total=False):
    slots: Tensor | None
    positions: Tensor | None
    rope_table: Tensor | None
    rope_cos: Tensor | None
    rope_sin: Tensor | None


class MaskArgs(TypedDict, total=False):
    mask_bits: Tensor | None
    mask_indptr: Tensor | None
    selected: Tensor | None
    selected_lens: Tensor | None


class AttentionArgs(Scales, MaskArgs, total=False):
    q: Tensor
    k: Tensor
    v: Tensor | None
    out: Tensor
    lse: Tensor | None
    q_rope: Tensor | None
    sinks: Tensor | None
    alibi_slopes: Tensor | None
    bias: Tensor | None


class SelectArgs(TypedDict, total=False):
    q: Tensor
    weights: Tensor | None
    k: Tensor
    k_block_scales: Tensor | None
    selected: Tensor
    selected_lens: Tensor | None
    workspace: Tensor


class AppendArgs(Scales, Placement, total=False):
    qkv: Tensor | None
    q: Tensor | None
    k: Tensor | None
    v: Tensor | None
    k_cache: Tensor
    v_cache: Tensor | None
    q_out: Tensor | None
    k_out: Tensor | None
    q_bias: Tensor | None
    k_bias: Tensor | None
    v_bias: Tensor | None
    q_norm: Tensor | None
    k_norm: Tensor | None


class MlaAppendArgs(KeyScales, Placement, total=False):
    latent: Tensor
    k_rope: Tensor
    cache: Tensor
    q_rope: Tensor | None
    q: Tensor | None
    q_out: Tensor | None
    k_rope_out: Tensor | None
    q_scale: Tensor | None


class MlaGatherArgs(KeyScales, total=False):
    cache: Tensor
    out: Tensor
    offsets: Tensor
    starts: Tensor | None


class MlaTokens(TypedDict):
    """Up-projected tokens for `Dispatch.mla_expand`."""

    k_nope: Tensor
    k_rope: Tensor
    v: Tensor
    offsets: Tensor
