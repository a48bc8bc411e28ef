"""Bounds for a `Capacity` that follow from shapes alone."""

_MOST_PREFILL_BYTES = 512 * 2**20


def prefill_keys(
    max_q_len: int,
    slots: int,
    kv_heads: int,
    head_dim: int,
    v_head_dim: int,
    page_size: int = 0,
    table_entries: int = 0,
) -> int | None:
    """The keys that a batch can have, as far as a 16-bit copy of their K and V fits in 512 MiB. None for decode.

    `slots` is how many keys the cache, or a `k` with no pages, has room for. `table_entries` covers all requests.
    """
    if max_q_len <= 1:
        return None
    keys = min(slots, table_entries * page_size) if page_size else slots
    return min(keys, _MOST_PREFILL_BYTES // (2 * kv_heads * (head_dim + v_head_dim)))
