"""Engines' scaled caches in place, and sparse layers from the indexer to the output."""

import runpy
from pathlib import Path

import pytest
from torch_helpers import assert_close, eager, torch

import attnjit

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples/python/sparse_layer.py"))
FP8 = torch.float8_e4m3fn
PASSES_FP8 = torch.__version__ >= "2.10"
CODES = FP8 if PASSES_FP8 else torch.int8
PAGES, PAGE = 3, 16


def record_656(device):
    cache = torch.zeros(PAGES, PAGE, 1, 656, dtype=torch.uint8, device=device)
    return {
        "k": cache[..., :512].view(CODES),
        "k_block_scales": cache[..., 512:528].view(torch.float32),
        "k_tail": cache[..., 528:].view(torch.bfloat16),
    }


def record_584(device):
    pages = torch.zeros(PAGES, 17 * 576, dtype=torch.uint8, device=device)
    rows = pages[:, : PAGE * 576].unflatten(1, (PAGE, 1, 576))
    return {
        "k": rows[..., :448].view(CODES),
        "k_block_scales": pages[:, PAGE * 576 : PAGE * 584].unflatten(1, (PAGE, 1, 8)),
        "k_tail": rows[..., 448:].view(torch.bfloat16),
    }


def per_token_head(device):
    k, v = torch.zeros(PAGES, PAGE, 2, 2, 64 + 4, dtype=torch.int8, device=device).unbind(3)
    return {
        "k": k[..., :64],
        "k_block_scales": k[..., 64:].view(torch.float32),
        "v": v[..., :64],
        "v_block_scales": v[..., 64:].view(torch.float32),
    }


def real_values(cache, name, block):
    codes, scales = cache[name].double(), cache[f"{name}_block_scales"]
    scales = 2 ** (scales.double() - 127) if scales.dtype == torch.uint8 else scales.double()
    values = codes * scales.repeat_interleave(block, -1)[..., : codes.shape[-1]]
    return torch.cat([values, cache["k_tail"]], -1).flatten(0, 1) if "k_tail" in cache else values.flatten(0, 1)


def one_request(device, q_len, kv_len, pages=PAGES):
    def ints(values):
        return torch.tensor(values, dtype=torch.int32, device=device)

    return attnjit.Batch(q_indptr=ints([0, q_len]), page_table=ints([list(range(pages))]), kv_lens=ints([kv_len]))


@pytest.mark.parametrize(
    ("make_cache", "keys"),
    [
        (record_656, {"head_dim": 576, "v_head_dim": 512, "kv_scales": {"block": 128, "tail": 64}}),
        (record_584, {"head_dim": 512, "kv_scales": {"block": 64, "type": "e8m0", "tail": 64}}),
        (per_token_head, {"head_dim": 64, "kv_scales": {}}),
    ],
)
def test_an_engines_cache_is_written_and_read_in_place(device, site, make_cache, keys):
    cache, batch, tokens = make_cache(device), one_request(device, 40, 40), 40
    kv_heads, shared = cache["k"].shape[2], "v" not in cache
    spec = attnjit.Spec(heads=4, kv_heads=kv_heads, kv_dtype=cache["k"].dtype, page_size=PAGE, shared_kv=shared, **keys)
    sizes = torch.logspace(-2, 0, tokens, device=device)[:, None, None]
    new = {
        name: (sizes * torch.randn(tokens, kv_heads, spec.head_dim, device=device)).bfloat16()
        for name in "kv"
        if name in cache
    }
    written = {f"{name}_cache" if name in new else name: tensor for name, tensor in cache.items()}
    attnjit.Planner(site).load(spec, "append").append(batch, **new, **written)

    stored = {name: real_values(cache, name, keys["kv_scales"].get("block", 64))[:tokens] for name in new}
    for name, given in new.items():
        assert ((stored[name] - given).norm(dim=-1) / given.double().norm(dim=-1)).max() < 0.04

    q = torch.randn(3, 4, spec.head_dim, dtype=torch.bfloat16, device=device)
    out = attnjit.attention(q, **{"v": None, **cache}, **one_request(device, 3, tokens), **keys)
    values = stored["k"][..., : spec.v_head_dim] if shared else stored["v"]
    assert_close(out, eager(q[None], stored["k"][None], values[None])[0])
    with pytest.raises(attnjit.ArgumentError, match="each row has scales of its own"):
        attnjit.attention(q, **{"v": None, **cache}, **one_request(device, 3, tokens), **keys, k_scale=2.0)


def attend_to(q, keys, visible, v_dim, sinks=None):
    """In float64, with one KV head that is also V."""
    logits = (q.double() @ keys.double().T / q.shape[-1] ** 0.5).masked_fill(~visible[:, None], -torch.inf)
    if sinks is not None:
        logits = torch.cat([logits, sinks.double().expand(len(q), -1)[..., None]], -1)
    return logits.softmax(-1)[..., : len(keys)] @ keys[:, :v_dim].double()


def test_a_layer_from_the_indexer_to_the_output(device, site):
    shape = {"heads": 4, "kv_heads": 1, "head_dim": 128, "v_head_dim": 64, "shared_kv": True, "page_size": PAGE}
    spec = attnjit.Spec(shape, select={"count": 8}, indexer={"heads": 16, "dtype": FP8})
    cache = torch.randn(PAGES, PAGE, 1, 128, dtype=torch.bfloat16, device=device)
    pages = torch.zeros(PAGES, PAGE * 132, dtype=torch.uint8, device=device)
    index = {
        "k": pages[:, : PAGE * 128].view(FP8).unflatten(1, (PAGE, 1, 128)),
        "k_block_scales": pages[:, PAGE * 128 :].view(torch.float32).unflatten(1, (PAGE, 1, 1)),
    }
    layer = EXAMPLE["IndexedLayer"](attnjit.Planner(site), spec, (cache, *index.values()), PAGES * PAGE)
    capacity = attnjit.Capacity(requests=1, query_tokens=40)
    workspace = torch.empty(layer.attention.workspace_bytes(capacity), dtype=torch.uint8, device=device)

    for tokens, kv_len in ((40, 40), (1, 41)):
        q, index_k = (torch.randn(tokens, heads, 128, dtype=torch.bfloat16, device=device) for heads in (4, 1))
        index_q, weights = torch.randn(tokens, 16, 128, device=device).to(FP8), torch.randn(tokens, 16, device=device)
        step = layer.attention.schedule(one_request(device, tokens, kv_len), capacity, workspace)
        if not PASSES_FP8:
            with pytest.raises(attnjit.ArgumentError, match=r"fp8 needs torch 2\.10"):
                layer(step, q, index_q, index_k, weights)
            return
        out = layer(step, q, index_q, index_k, weights)

        dots = index_q.double() @ real_values(index, "k", 128)[:kv_len, 0].T
        causal = torch.ones(tokens, kv_len, dtype=torch.bool, device=device).tril(kv_len - tokens)
        scores = (weights[..., None] * dots.relu()).sum(1).masked_fill(~causal, -torch.inf)
        picked = causal & (scores >= scores.topk(8).values[:, -1:])
        assert_close(out, attend_to(q, cache.view(-1, 128)[:kv_len], picked, 64))


@pytest.mark.parametrize("picks", [None, [4, 0, 9]])
def test_deepseek_v4s_window_entries_and_sinks_share_one_softmax(device, picks):
    tokens, ratio, window = 40, 4, 8
    q = torch.randn(tokens, 4, 64, dtype=torch.bfloat16, device=device)
    keys, entries = (
        torch.randn(rows, 1, 64, dtype=torch.bfloat16, device=device) for rows in (tokens, tokens // ratio)
    )
    sinks, positions = torch.randn(4, device=device), torch.arange(tokens, device=device)
    lists = {"selected": torch.tensor(picks).expand(tokens, 1, -1)} if picks else {}
    out = EXAMPLE["window_and_entries"](q, sinks, positions, {"k": keys}, {"k": entries, **lists}, ratio, window)

    behind, entry = positions[:, None] - positions, positions[: len(entries)]
    far = (entry < (positions[:, None] + 1) // ratio) & torch.isin(entry, entry[picks] if picks else entry)
    visible = torch.cat([(behind >= 0) & (behind < window), far], 1)
    assert_close(out, attend_to(q, torch.cat([keys, entries])[:, 0], visible, 64, sinks))
