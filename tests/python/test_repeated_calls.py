"""What `attention` remembers from one call changes nothing but the time of the next."""

import itertools
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from torch_helpers import assert_close, eager, tensors, torch

import attnjit
from attnjit import _capacity, _eager, _layer, _lengths, _memo

REMEMBERS = hasattr(torch.Tensor, "__dlpack_c_exchange_api__")


@pytest.fixture
def long_ways(monkeypatch):
    """Starts with nothing remembered, and lists the calls that take the long way."""
    calls, attend = [], _eager.attend

    def watched(*arguments, **keywords):
        calls.append(arguments[0])
        return attend(*arguments, **keywords)

    monkeypatch.setattr(_memo, "_layers", {})
    monkeypatch.setattr(_eager, "attend", watched)
    return calls


@pytest.mark.parametrize("ragged", [False, True])
def test_new_lengths_need_no_new_derivation(device, long_ways, ragged):
    q, k, v = tensors(device)
    sizes = [(2, 24, 40), (2, 1, 41), (2, 1, 42), (1, 1, 42), (1, 3, 7)]
    for requests, queries, keys in sizes:
        given = q[:requests, :queries], k[:requests, :keys], v[:requests, :keys]
        expected = eager(*given)
        if ragged:
            assert_close(attnjit.attention(*(x[0] for x in given)), expected[0])
        else:
            assert_close(attnjit.attention(*given), expected)
    assert len(long_ways) == (1 if REMEMBERS else len(sizes))


def test_lse_is_written_when_a_later_call_asks_for_it(device, long_ways):
    q, k, v = tensors(device)
    first = attnjit.attention(q, k, v, return_lse=True)
    assert torch.equal(attnjit.attention(q, k, v), first[0])
    assert all(map(torch.equal, attnjit.attention(q, k, v, return_lse=True), first))


def test_options_are_read_on_every_call(device):
    q, k, v = tensors(device)
    mask, scale = {"window": 10}, torch.tensor(0.125)
    for window in (10, 10, None, 10):
        mask["window"] = window
        assert_close(attnjit.attention(q, k, v, mask=mask), eager(q, k, v, window or 48))
    for gain in (1, 1, 2):
        assert_close(attnjit.attention(q, k, v, scale=scale.fill_(gain / 8)), eager(gain * q, k, v))


def test_hook_inputs_are_read_on_every_call(device, long_ways):
    q, k, v = tensors(device)
    for gain in (1.0, 0.5, -2.0):
        table = torch.randn(48, device=device)
        hook = {"score_mod": "score + gain * table[kv_pos]", "tensors": {"table": table}, "scalars": {"gain": gain}}
        assert_close(attnjit.attention(q, k, v, **hook), eager(q, k, v, bias=gain * table))
    assert len(long_ways) == (1 if REMEMBERS else 3)


def test_calls_with_other_specs_have_other_signatures(device):
    q, k, v = tensors(device)
    table = torch.zeros(2, 1, dtype=torch.int32, device=device)
    changes = [
        {},
        *({name: x.half()} for name, x in (("q", q), ("k", k), ("v", v))),
        *({name: x[..., :32]} for name, x in (("q", q), ("k", k), ("v", v))),
        *({name: x[:, :, :1]} for name, x in (("q", q), ("k", k))),
        {"q": q[0]},
        {"v": None},
        *({"q_rope": q[..., :channels]} for channels in (8, 16)),
        *({"page_table": table, "k": k[:, :page_size]} for page_size in (16, 32)),
        *({"page_indptr": table[0], "k": k[:, :page_size]} for page_size in (16, 32)),
        *({"selected": table.expand(2, count)} for count in (1, 2)),
        *({"scale": value} for value in (1, 1.0, True, "1", [1], 2, None)),
        *({"mask": {name: value}} for name in ("window", "chunk") for value in (4, 8)),
        *({"out_dtype": dtype} for dtype in (torch.float16, torch.bfloat16)),
        *({"scalars.gain": value} for value in (1, 1.0)),
        *({"tensors.table": x} for x in (table, table[0], table.float())),
    ]
    signatures = {_memo.signature({"q": q, "k": k, "v": v, **change}) for change in changes}
    assert (None not in signatures and len(signatures) == len(changes)) if REMEMBERS else signatures == {None}


def test_a_known_call_is_still_adapted_and_refused(device):
    q, k, v = tensors(device)
    expected = attnjit.attention(q, k, v)
    shifted = torch.cat([k.new_zeros(1), k.flatten()])[1:].view(k.shape)
    assert torch.equal(attnjit.attention(q, shifted, v), expected)
    assert torch.equal(attnjit.attention(q, k, v.repeat_interleave(2, dim=-1)[..., ::2]), expected)
    with pytest.raises(attnjit.ArgumentError, match="expected 2 rows"):
        attnjit.attention(q, k[:1], v[:1])
    with pytest.raises(attnjit.UnsupportedError, match="k requires grad"):
        attnjit.attention(q, k.clone().requires_grad_(), v)
    with pytest.raises(attnjit.UnsupportedError, match="vmap"):
        torch.vmap(lambda x: x + attnjit.attention(q, k, v))(q)
    with torch.autocast(device, torch.float16):
        assert attnjit.attention(q, k, v).dtype == torch.float16
    assert attnjit.attention(*(x.to("meta") for x in (q, k, v))).is_meta


def test_a_known_call_still_needs_the_emulator():
    q, k, v = tensors("cpu")
    with attnjit.emulated():
        attnjit.attention(q, k, v)
    with pytest.raises(attnjit.ArgumentError, match="q is on cpu"):
        attnjit.attention(q, k, v)


def test_inference_mode_leaves_nothing_behind_that_others_cannot_use(device):
    q, k, v = tensors(device, 5, 19)
    with torch.inference_mode():
        assert attnjit.attention(q, k, v).is_inference()
    for keys in (19, 18):
        out = attnjit.attention(q, k[:, :keys], v[:, :keys])
        assert not out.is_inference()
        assert_close(out, eager(q, k[:, :keys], v[:, :keys]))


@pytest.mark.parametrize("requests", [None, 0, 1, 3, 16384, 16385])
def test_kept_lengths_are_right_and_small(device, requests):
    for length in (0, 1, 5460, 5461, 8191, 8192, 16383, 16384, 2**28):
        kept = _lengths.kept(torch.device(device), requests, length)
        assert kept.dtype == torch.int32
        assert kept.is_contiguous()
        assert kept.tolist() == ([0, length] if requests is None else [length] * requests)
        assert kept.untyped_storage().nbytes() <= max(2**16, 4 * kept.numel())


def test_a_compiled_graph_remembers_too(device, long_ways):
    q, k, v = tensors(device)
    compiled = torch.compile(lambda q: attnjit.attention(q, k, v), backend="aot_eager", fullgraph=True)
    for _ in range(2):
        assert_close(compiled(q), eager(q, k, v))
    assert len(long_ways) == (1 if REMEMBERS else 2)


def last_step(device):
    return _layer._last[torch.empty(0, device=device).device][2]


def test_a_schedule_serves_only_the_next_calls_with_its_spec_and_shapes(device):
    q, k, v = tensors(device)
    attnjit.attention(q, k, v)
    first = last_step(device)
    assert_close(attnjit.attention(-q, v, k), eager(-q, v, k))
    assert last_step(device) is first
    assert_close(attnjit.attention(q, k, v, window=10), eager(q, k, v, 10))
    assert_close(attnjit.attention(q, k, v), eager(q, k, v))
    assert last_step(device) is not first

    lengths = torch.empty(2, dtype=torch.int32, device=device)
    for keys in (30, 40):
        assert_close(attnjit.attention(q, k, v, kv_lens=lengths.fill_(keys)), eager(q, k[:, :keys], v[:, :keys]))
    assert last_step(device) is None
    assert_close(attnjit.attention(q, k, v), eager(q, k, v))


def test_a_large_workspace_is_not_kept(device, monkeypatch):
    monkeypatch.setattr(_layer, "_last", {})
    monkeypatch.setattr(_layer, "_MOST_KEPT_BYTES", 1000)
    q, k, v = tensors(device)
    assert_close(attnjit.attention(q, k, v), eager(q, k, v))
    assert not _layer._last


def test_other_streams_neither_use_nor_keep_memory(monkeypatch):
    q, k, v = tensors("cpu")
    with attnjit.emulated():
        attnjit.attention(q, k, v)
        before = last_step("cpu"), _lengths.kept.cache_info()
        monkeypatch.setattr(attnjit._torch, "stream_handle", lambda stream, gpu: 64)
        assert_close(attnjit.attention(q, k[:, :30], v[:, :30]), eager(q, k[:, :30], v[:, :30]))
    assert (last_step("cpu"), _lengths.kept.cache_info()) == before


def test_the_calls_of_one_capture_share_a_schedule_with_no_others(monkeypatch):
    def step_in(stream, capture):
        monkeypatch.setattr(attnjit._torch, "stream_handle", lambda *_: stream)
        monkeypatch.setattr(_layer.Layer, "_shared_capture", lambda *_: capture)
        assert_close(attnjit.attention(q, k, v), eager(q, k, v))
        return (_layer._last_captured if stream else _layer._last)[q.device]

    q, k, v = tensors("cpu")
    monkeypatch.setattr(_layer, "_last_captured", {})
    with attnjit.emulated():
        kept = [step_in(*place) for place in ((64, 1), (64, 1), (128, 1), (128, 2), (0, None))]
    for part in (0, 2):  # The workspace and the schedule.
        assert kept[0][part] is kept[1][part] and len({id(each[part]) for each in kept}) == 4


@pytest.mark.usefixtures("gpu")
def test_each_of_two_graphs_has_its_own_schedule():
    torch.compiler.reset()
    (q, k, v), graphs, outs = tensors("cuda", 1, 4000), [torch.cuda.CUDAGraph() for _ in range(2)], []
    attnjit.attention(q, k, v)
    for graph in graphs:
        with torch.cuda.graph(graph):
            first, step = attnjit.attention(q, k, v), _layer._last_captured[q.device][2]
            outs.append((first, attnjit.attention(q, v, k)))
            assert _layer._last_captured[q.device][2] is step
    for graph, (first, second) in reversed(list(zip(graphs, outs, strict=True))):
        q.normal_()
        graph.replay()
        assert_close(first, eager(q, k, v))
        assert_close(second, eager(q, v, k))


def test_threads_with_lengths_of_their_own(device):
    q, k, v = tensors(device, 1)

    def check(keys):
        assert_close(attnjit.attention(q, k[:, :keys], v[:, :keys]), eager(q, k[:, :keys], v[:, :keys]))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(1, 49)))


def test_prefill_keys():
    sizes = {"kv_heads": 8, "head_dim": 192, "v_head_dim": 64}
    assert _capacity.prefill_keys(1, 1000, **sizes) is None
    assert _capacity.prefill_keys(2, 1000, **sizes) == 1000
    assert _capacity.prefill_keys(2, 1024, **sizes, page_size=16, table_entries=10) == 160
    assert _capacity.prefill_keys(2, 1024, **sizes, page_size=16, table_entries=100) == 1024
    assert _capacity.prefill_keys(2, 10**7, **sizes) * 8 * 256 * 2 == 512 * 2**20


def test_attention_bounds_the_prefill_keys_by_its_shapes(device, monkeypatch):
    bounds = []

    def watched(*arguments):
        bounds.append(_capacity.prefill_keys(*arguments))
        return bounds[-1]

    monkeypatch.setattr(_layer, "prefill_keys", watched)
    monkeypatch.setattr(_layer, "_last", {})
    q, k, v = tensors(device)
    pages = k.view(6, 16, 2, 64), v.view(6, 16, 2, 64)
    attnjit.attention(q[:, :1], k, v)
    attnjit.attention(q, k, v)
    attnjit.attention(q[0], k[0], v[0])
    attnjit.attention(q, *pages, page_table=[[0, 1], [2, 3]], kv_lens=[30, 30])
    attnjit.attention(q, *pages, page_indptr=[0, 2, 5], page_indices=[0, 1, 2, 3, 4], last_page_len=[9, 9])
    assert bounds == [None, 96, 48, 64, 80]


@pytest.mark.usefixtures("gpu")
def test_a_stream_does_not_use_what_the_default_one_has_yet_to_write():
    q, k, v = (x[:1].repeat(7, 1, 1, 1) for x in tensors("cuda", 1))
    attnjit.attention(q[:2], k[:2], v[:2])
    torch.cuda.synchronize()
    torch.cuda._sleep(200_000_000)
    late = attnjit.attention(q, k, v)
    with torch.cuda.stream(torch.cuda.Stream()):
        early = attnjit.attention(q, k, v)
    torch.cuda.synchronize()
    assert_close(early, eager(q, k, v))
    assert torch.equal(late, early)


@pytest.mark.usefixtures("gpu")
def test_a_cuda_graph_shares_no_memory_with_other_calls():
    (q, k, v), graph = tensors("cuda", 1), torch.cuda.CUDAGraph()
    more = [x[:1].repeat(5, 1, 1, 1) for x in (q, k, v)]
    attnjit.attention(q, k, v)
    with torch.cuda.graph(graph):
        known, new = attnjit.attention(q, k, v), attnjit.attention(*more)
    assert_close(attnjit.attention(*more), eager(*more))  # The graph has not run yet.
    for requests in range(6, 60):
        attnjit.attention(*(x[:1].expand(requests, -1, -1, -1) for x in (q, k, v)))
    attnjit.attention(*more)
    graph.replay()
    assert_close(known, eager(q, k, v))
    assert_close(new, eager(*more))
    assert_close(attnjit.attention(*more), eager(*more))


@pytest.mark.usefixtures("gpu")
def test_inductors_cuda_graphs_find_nothing_left_in_their_pool():
    q, k, v = (x[:1].repeat(11, 1, 1, 1) for x in tensors("cuda", 1))
    compiled = torch.compile(attnjit.attention, backend="cudagraphs", fullgraph=True)
    for _ in range(4):
        torch.compiler.cudagraph_mark_step_begin()
        assert_close(compiled(q.normal_(), k, v), eager(q, k, v))
        assert_close(attnjit.attention(q, k, v), eager(q, k, v))


@pytest.mark.usefixtures("gpu")
def test_calls_in_a_row_share_a_workspace_while_their_keys_are_split():
    q, k, v = tensors("cuda", 1, 8192)
    given = [(torch.randn_like(q), k[:, : 8000 + n // 4], v[:, : 8000 + n // 4]) for n in range(64)]
    for out, each in zip([attnjit.attention(*each) for each in given], given, strict=True):
        assert (out - eager(*each)).norm() < 0.01 * out.double().norm()


def microseconds_of_each(calls, arguments):
    """The median host time of each call, from bursts of 100 that take turns."""
    bursts = [[] for _ in calls]
    for burst, (call, times) in itertools.product(range(15), zip(calls, bursts, strict=True)):
        given = [arguments(call, 100 * burst + n) for n in range(100)]
        torch.cuda.synchronize()
        start = time.perf_counter()
        for each in given:
            call(*each)
        times.append((time.perf_counter() - start) * 1e4)
    return [statistics.median(times) for times in bursts]


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize(("queries", "keys", "growth"), [(1, 512, 0), (1, 256, 1), (128, 128, 0)])
@torch.no_grad()
def test_host_time_beside_torchs_own_attention(queries, keys, growth):
    q = torch.randn(1, queries, 32, 128, dtype=torch.bfloat16, device="cuda")
    k, v = torch.randn(2, 1, 2048, 8, 128, dtype=torch.bfloat16, device="cuda")

    def sdpa(q, k, v):
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=queries > 1, enable_gqa=True)

    def arguments(call, n):
        given = q, k[:, : keys + growth * n], v[:, : keys + growth * n]
        return [x.transpose(1, 2) for x in given] if call is sdpa else given

    # cuDNN, which torch may choose, builds a plan for each new length.
    backends = torch.nn.attention.SDPBackend
    with torch.nn.attention.sdpa_kernel([backends.FLASH_ATTENTION] + [backends.CUDNN_ATTENTION] * (not growth)):
        ours, theirs = microseconds_of_each([attnjit.attention, sdpa], arguments)
    print(f"{queries} on {keys} keys + {growth} a call: attention {ours:.1f} µs of host time, SDPA {theirs:.1f} µs")
    assert ours < 1.3 * theirs or not REMEMBERS
