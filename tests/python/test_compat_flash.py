"""FlashAttention's three functions, against their documented meaning as torch's own attention computes it."""

import inspect
import itertools

import pytest
from torch_helpers import assert_close, ints, torch

import attnjit
from attnjit import compat

F = torch.nn.functional


def draw(device, *shape, dtype=torch.bfloat16):
    return torch.randn(shape, device=device).to(dtype)


def offsets(device, lengths):
    return ints(device, [0, *itertools.accumulate(lengths)])


def meaning(q, k, v, causal=False, window_size=(-1, -1), attention_chunk=0, softcap=0, qv=None, **others):
    """`out` and `lse` of one request, from `[tokens, heads, channels]`."""
    if qv is not None:
        q, k = torch.cat([q, qv], -1), torch.cat([k, v], -1)
    q, k, v = (x.double().transpose(0, 1).repeat_interleave(q.shape[1] // x.shape[1], 0) for x in (q, k, v))
    keys = torch.arange(k.shape[1], device=q.device)
    positions = torch.arange(q.shape[1], device=q.device)[:, None] + k.shape[1] - q.shape[1]
    left, right = window_size[0], 0 if causal else window_size[1]
    visible = ((keys >= positions - left) | (left < 0)) & ((keys <= positions + right) | (right < 0))
    if attention_chunk:
        visible &= keys // attention_chunk == positions // attention_chunk
    scores = q @ k.mT * others.get("softmax_scale", q.shape[-1] ** -0.5)
    scores = softcap * torch.tanh(scores / softcap) if softcap else scores
    if "alibi_slopes" in others:
        scores = scores - others["alibi_slopes"][:, None, None] * (positions - keys).abs()
    scores = scores.masked_fill(~visible, -torch.inf)
    out = F.scaled_dot_product_attention(q * 0, k, v, scores).nan_to_num()
    lse = scores.logsumexp(-1)
    if "sinks" in others:
        total = lse.logaddexp(others["sinks"].double()[:, None])
        out, lse = out * (lse - total).exp()[..., None], total
    return out.transpose(0, 1), lse


def assert_means(out, lse, requests, **options):
    """`out` and `lse` have the tokens of all `requests`, each of which is its Q, K and V and its own options."""
    expected = [meaning(q, k, v, **options, **own) for q, k, v, own in requests]
    assert_close(out.flatten(0, -3), torch.cat([each[0] for each in expected]))
    assert lse.dtype == torch.float32 and lse.is_contiguous()
    assert_close(lse.movedim(-2, 0).flatten(1), torch.cat([each[1] for each in expected], 1))


def test_the_positional_parameters_are_the_originals():
    def positional(function):
        parameters = inspect.signature(function).parameters.values()
        return " ".join(str(p.replace(annotation=p.empty)) for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD)

    rules = "softmax_scale=None causal=False window_size=(-1, -1) softcap=0.0"
    rest = f"dropout_p=0.0 {rules} alibi_slopes=None deterministic=False return_attn_probs=False"
    assert positional(compat.flash_attn_func) == f"q k v {rest}"
    lengths = "cu_seqlens_q cu_seqlens_k max_seqlen_q max_seqlen_k"
    assert positional(compat.flash_attn_varlen_func) == f"q k v {lengths} {rest} block_table=None"
    assert positional(compat.flash_attn_with_kvcache) == (
        "q k_cache v_cache k=None v=None rotary_cos=None rotary_sin=None cache_seqlens=None cache_batch_idx=None "
        f"cache_leftpad=None block_table=None {rules} rotary_interleaved=True alibi_slopes=None num_splits=0 "
        "return_softmax_lse=False"
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"causal": True},
        {"window_size": (-1, 0)},
        {"window_size": (0, 3)},
        {"window_size": (7, 5), "causal": True, "softcap": 2.0},
        {"attention_chunk": 16, "softmax_scale": -0.2},
    ],
    ids=str,
)
def test_whole_sequences(device, options):
    for queries, keys in ((20, 45), (45, 20), (1, 33)):
        q, k, v = draw(device, 2, queries, 4, 64), draw(device, 2, keys, 2, 64), draw(device, 2, keys, 2, 64)
        out, lse, probabilities = compat.flash_attn_func(q, k, v, return_attn_probs=True, **options)
        assert (out.shape, lse.shape, probabilities.numel()) == (q.shape, (2, 4, queries), 0)
        assert_means(out, lse, zip(q, k, v, [{}, {}], strict=True), **options)
        assert_close(compat.flash_attn_func(q, k, v, num_splits=2, sm_margin=8, deterministic=True, **options), out)


def test_ragged_sequences_with_slopes_and_sinks(device):
    q_lens, kv_lens, used = [5, 0, 30, 1], [9, 4, 25, 40], [9, 4, 20, 33]
    q, (k, v) = draw(device, 36, 4, 59, dtype=torch.float16), draw(device, 2, 78, 2, 59, dtype=torch.float16)
    slopes, sinks = torch.rand(4, 4, device=device), draw(device, 4)
    given = (q, k, v, offsets(device, q_lens), offsets(device, kv_lens), 30, 40, 0.0, None, True)
    with torch.autocast(device, torch.bfloat16):
        out, lse, _ = compat.flash_attn_varlen_func(
            *given, alibi_slopes=slopes, sinks=sinks, seqused_k=ints(device, used), return_attn_probs=True
        )
    parts = zip(q.split(q_lens), k.split(kv_lens), v.split(kv_lens), used, slopes, strict=True)
    requests = [(q, k[:n], v[:n], {"alibi_slopes": own}) for q, k, v, n, own in parts]
    assert (out.dtype, lse.shape) == (torch.float16, (4, 36))
    assert_means(out, lse, requests, causal=True, sinks=sinks)


@pytest.mark.parametrize("most", [3, 1, None])
def test_ragged_queries_on_pages_whatever_the_stated_maximum(device, most):
    q_lens, kv_lens, table = [3, 1], [40, 17], ints(device, [[4, 0, 2], [1, 5, 3]])
    q, (k, v) = draw(device, 4, 4, 64), draw(device, 2, 6, 16, 2, 64)
    given = (q, k, v, offsets(device, q_lens), offsets(device, kv_lens), most, 40)
    out, lse, _ = compat.flash_attn_varlen_func(*given, causal=True, block_table=table, return_attn_probs=True)
    keys = [(k[row].flatten(0, 1)[:n], v[row].flatten(0, 1)[:n], {}) for row, n in zip(table, kv_lens, strict=True)]
    assert_means(out, lse, [(own, *rest) for own, rest in zip(q.split(q_lens), keys, strict=True)], causal=True)


def test_descales(device):
    if torch.__version__ < "2.10":
        with pytest.raises(attnjit.ArgumentError, match="fp8 needs torch"):
            compat.flash_attn_func(*draw(device, 3, 1, 2, 2, 64, dtype=torch.float8_e4m3fn))
        return
    q, (k, v) = (draw(device, *shape, dtype=torch.float8_e4m3fn) for shape in ((2, 2, 4, 64), (2, 2, 40, 2, 64)))
    scales = dict(zip(("q_descale", "k_descale", "v_descale"), 0.5 + torch.rand(3, 2, 2, device=device), strict=True))
    out, lse, _ = compat.flash_attn_func(q, k, v, return_attn_probs=True, **scales)
    real = [
        x.double() * scale.repeat_interleave(x.shape[2] // 2, 1)[:, None, :, None]
        for x, scale in zip((q, k, v), scales.values(), strict=True)
    ]
    assert out.dtype == torch.bfloat16
    assert_means(out, lse, zip(*real, [{}, {}], strict=True))


@pytest.mark.parametrize("compiled", [False, True])
def test_qv_on_a_latent_cache_and_on_two_tensors(device, compiled):
    q, qv, cache = draw(device, 2, 3, 4, 32), draw(device, 2, 3, 4, 64), draw(device, 2, 40, 1, 96)
    function = compat.flash_attn_with_kvcache
    function = torch.compile(function, backend="aot_eager", fullgraph=True) if compiled else function
    v, k = cache.split([64, 32], -1)
    for keys in (k, k.clone()):
        out, lse = function(q, keys, v, qv=qv, cache_seqlens=30, causal=True, return_softmax_lse=True)
        assert_means(out, lse, [(q[n], k[n, :30], v[n, :30], {"qv": qv[n]}) for n in range(2)], causal=True)
    assert attnjit._adapt.with_whole_latents({"k": v, "k_rope": k})["k"].data_ptr() == cache.data_ptr()


def rotated(x, angles, interleaved):
    """`angles` is `[tokens, pairs]`."""
    pairs, x = angles.shape[1], x.double()
    first = torch.arange(pairs) * 2 if interleaved else torch.arange(pairs)
    second = first + (1 if interleaved else pairs)
    cos, sin = (table.bfloat16().double()[:, None] for table in (angles.cos(), angles.sin()))
    turned = x.clone()
    turned[..., first] = x[..., first] * cos - x[..., second] * sin
    turned[..., second] = x[..., first] * sin + x[..., second] * cos
    return turned.bfloat16()


class Step:
    """Two requests on a cache of 48 tokens each, and what a call must make of them."""

    def __init__(self, device, q_lens, new_lens, dim=64, paged=False, rope=None, leftpad=None, **options):
        self.q_lens, self.new_lens, self.cached, self.options = q_lens, new_lens, [21, 38], options
        self.leftpad, self.rope = leftpad or [0, 0], rope
        self.q, (self.k, self.v) = draw(device, sum(q_lens), 4, dim), draw(device, 2, sum(new_lens), 2, dim)
        self.caches = [draw(device, *((9, 16) if paged else (3, 48)), 2, dim) for _ in range(2)]
        self.rows = ints(device, [[7, 0, 3], [1, 8, 4]] if paged else [2, 0])
        self.angles = 6 * torch.rand(48, 8, device=device)
        self.given = {
            "cache_seqlens": ints(device, self.cached),
            "page_table" if paged else "cache_batch_idx": self.rows,
        }
        if leftpad:
            self.given["cache_leftpad"] = ints(device, leftpad)
        if rope:
            self.given.update(rotary_cos=self.angles.cos().bfloat16(), rotary_sin=self.angles.sin().bfloat16())
            self.given["rotary_interleaved"] = rope == "interleaved"
        self.is_ragged = q_lens[0] != q_lens[1]
        if self.is_ragged:
            self.given.update(cu_seqlens_q=offsets(device, q_lens), cu_seqlens_k_new=offsets(device, new_lens))
            self.given.update({"rotary_seqlens": ints(device, [3, 11])} if rope else {}, max_seqlen_q=max(q_lens))

    def call(self, function=compat.flash_attn_with_kvcache):
        q, k, v = (x if self.is_ragged else x.unflatten(0, (2, -1)) for x in (self.q, self.k, self.v))
        return function(q, *self.caches, k, v, return_softmax_lse=True, **self.given, **self.options)

    def check(self, call):
        expected, requests, before = [cache.clone() for cache in self.caches], [], self.q.clone()
        parts = zip(self.q.split(self.q_lens), self.k.split(self.new_lens), self.v.split(self.new_lens), strict=True)
        for n, (q, k, v) in enumerate(parts):
            if self.rope:
                angles = self.angles[self.given.get("rotary_seqlens", self.cached)[n] :]
                k = rotated(k, angles[: len(k)], self.rope == "interleaved")
                q = rotated(q, angles[: len(q) if self.options else 1], self.rope == "interleaved")
            end, own = self.cached[n] + len(k), []
            for cache, new in zip(expected, (k, v), strict=True):
                rows = cache[self.rows[n]].flatten(0, -3).clone()
                rows[self.cached[n] : end] = new
                cache[self.rows[n]] = rows.view_as(cache[self.rows[n]])
                own.append(rows[self.leftpad[n] : end])
            requests.append((q, *own, {}))
        assert_means(*call(), requests, **self.options)
        assert_close(self.caches[0], expected[0])
        assert torch.equal(self.caches[1], expected[1]) and torch.equal(self.q, before)


STEPS = {
    "decode": {"q_lens": [1, 1], "new_lens": [1, 1], "paged": True},
    "decode with RoPE": {"q_lens": [1, 1], "new_lens": [1, 1], "rope": "half"},
    "causal RoPE": {"q_lens": [5, 5], "new_lens": [5, 5], "rope": "half", "causal": True},
    "RoPE with no mask": {"q_lens": [5, 5], "new_lens": [5, 5], "rope": "half", "leftpad": [4, 38]},
    "fewer new keys": {"q_lens": [5, 5], "new_lens": [2, 2], "rope": "half", "causal": True},
    "ragged": {"q_lens": [6, 1], "new_lens": [2, 7], "rope": "interleaved", "paged": True, "causal": True},
    "ragged padding": {"q_lens": [6, 1], "new_lens": [6, 1], "leftpad": [4, 17]},
    "padded chunks": {"q_lens": [9, 9], "new_lens": [2, 2], "leftpad": [19, 5], "attention_chunk": 4},
    "ragged chunks": {"q_lens": [9, 2], "new_lens": [2, 2], "leftpad": [19, 5], "attention_chunk": 4},
    "odd dim": {"q_lens": [2, 2], "new_lens": [2, 2], "dim": 59, "rope": "half", "causal": True},
}


@pytest.mark.parametrize("name", STEPS)
def test_a_step_on_a_cache(device, name):
    step = Step(device, **STEPS[name])
    step.check(step.call)


@pytest.mark.parametrize("name", ["decode", "RoPE with no mask", "ragged", "ragged chunks"])
def test_a_step_compiles_to_one_graph(device, name):
    torch.compiler.reset()
    step = Step(device, **STEPS[name])
    step.check(lambda: step.call(torch.compile(compat.flash_attn_with_kvcache, backend="aot_eager", fullgraph=True)))


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("name", STEPS)
def test_a_captured_step_follows_its_tensors(name):
    step, graph = Step("cuda", **STEPS[name]), torch.cuda.CUDAGraph()
    step.call()
    with torch.cuda.graph(graph):
        results = step.call()
    step.cached = [length + 1 for length in step.cached]
    step.given["cache_seqlens"] += 1
    step.q.normal_()
    step.check(lambda: graph.replay() or results)


def test_other_lengths_need_no_other_graph(device):
    graphs = []
    torch.compiler.reset()

    def both(q, k, v, cu_q, cu_k, most):
        ragged = compat.flash_attn_varlen_func(q, k, v, cu_q, cu_k, most, most, causal=True)
        return ragged, compat.flash_attn_func(q[None], k[None], v[None], causal=True)[0]

    compiled = torch.compile(both, backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True)
    for queries, keys in ((5, 20), (9, 31), (30, 47), (17, 90)):
        q, (k, v) = draw(device, queries, 4, 64), draw(device, 2, keys, 2, 64)
        for out in compiled(q, k, v, offsets(device, [queries]), offsets(device, [keys]), queries):
            assert_close(out, meaning(q, k, v, causal=True)[0])
    assert len(graphs) == 2


def test_refusals_name_the_argument_and_write_nothing(device):
    q, cache = draw(device, 1, 1, 2, 64), torch.zeros(1, 8, 2, 64, dtype=torch.bfloat16, device=device)
    with pytest.raises(attnjit.UnsupportedError, match=r"dropout_p is 0\.1"):
        compat.flash_attn_func(q, q, q, 0.1)
    with pytest.raises(attnjit.ArgumentError, match=r"q has shape \[1, 2, 64\]"):
        compat.flash_attn_func(q[0], q[0], q[0])
    with pytest.raises(attnjit.UnsupportedError, match="q requires grad"):
        compat.flash_attn_with_kvcache(q.clone().requires_grad_(), cache, cache, q, q, cache_seqlens=0)
    with pytest.raises(attnjit.ArgumentError, match="k was given without cache_seqlens"):
        compat.flash_attn_with_kvcache(q, cache, cache, q, q)
    with pytest.raises(attnjit.ArgumentError, match="rotary_cos was given without k"):
        compat.flash_attn_with_kvcache(q, cache, cache, rotary_cos=q, rotary_sin=q)
    assert not cache.any()
