import gc
import statistics
import time

import pytest
from torch_helpers import Layer, assert_close, eager, tensors, torch

import attnjit


def test_one_call_on_padded_packed_and_transposed_tensors(device: str) -> None:
    q, k, v = tensors(device)
    expected = eager(q, k, v)
    assert_close(attnjit.attention(q, k, v), expected)
    assert_close(attnjit.attention(q[1], k[1], v[1]), expected[1])
    assert_close(attnjit.attention(*(x.transpose(1, 2).contiguous().transpose(1, 2) for x in (q, k, v))), expected)

    offsets = torch.arange(3, dtype=torch.int32, device=device)
    packed = attnjit.attention(*(x.flatten(0, 1) for x in (q, k, v)), q_indptr=24 * offsets, kv_indptr=48 * offsets)
    assert_close(packed, expected.flatten(0, 1))


def test_one_call_with_pages_fp8_and_a_hook(device: str) -> None:
    q, k, v = tensors(device)
    k, v = k.to(torch.float8_e4m3fn), v.to(torch.float8_e4m3fn)
    if torch.__version__ < "2.10":
        with pytest.raises(attnjit.ArgumentError, match=r"fp8 needs torch 2\.10"):
            attnjit.attention(q, k, v)
        return
    bias = torch.randn(4, 48, device=device)
    out = attnjit.attention(
        q,
        k.view(6, 16, 2, 64),
        v.view(6, 16, 2, 64),
        page_table=torch.arange(6, dtype=torch.int32, device=device).view(2, 3),
        kv_lens=torch.full((2,), 48, dtype=torch.int32, device=device),
        v_scale=torch.tensor(0.5, device=device),
        window=10,
        score_mod="score + bias[head * 48 + kv_pos]",
        tensors={"bias": bias},
    )
    assert_close(out, eager(q, k, v, 10, bias[:, None]) / 2)


def test_refusals(device: str, site: str) -> None:
    q, k, v = tensors(device)
    with pytest.raises(NotImplementedError, match=r"k requires grad.*no gradients"):
        attnjit.attention(q, k.clone().requires_grad_(), v)
    layer = Layer(device, site)
    with pytest.raises(NotImplementedError, match="no gradients"):
        layer.step(layer.qkv.requires_grad_())
    with pytest.raises(ValueError, match="softcap"):
        attnjit.attention(q, k, v, soft_cap=30)
    with pytest.raises(ValueError, match="expected 2 rows"):
        attnjit.attention(q, k[:1], v[:1])
    with pytest.raises(ValueError, match="q has shape"):
        attnjit.attention(q[0, 0], k, v)
    with pytest.raises(ValueError, match="mask was given beside"):
        attnjit.attention(q, k, v, mask="none", window=4)


def test_cpu_tensors_need_the_emulator() -> None:
    with pytest.raises(ValueError, match=r"q is on cpu.*emulated"):
        attnjit.attention(*tensors("cpu"))


@pytest.mark.usefixtures("gpu")
def test_one_cuda_graph_serves_new_lengths() -> None:
    layer, (q, k, v) = Layer("cuda", "cuda"), tensors("cuda")
    attnjit.attention(q, k, v)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out, one_call = layer.step(layer.qkv), attnjit.attention(q, k, v)
    for kv_len in (1, 32):
        layer.batch["kv_lens"].fill_(kv_len)
        layer.qkv.normal_()
        q.normal_()
        graph.replay()
        layer.check(out, kv_len)
        assert_close(one_call, eager(q, k, v))


@pytest.mark.usefixtures("gpu")
def test_work_goes_to_the_current_stream() -> None:
    layer, stream = Layer("cuda", "cuda"), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(50_000_000)
        layer.qkv.normal_()
        layer.check(layer.step(layer.qkv))


@pytest.mark.usefixtures("gpu")
def test_a_named_stream_follows_the_current_one() -> None:
    layer, producer, consumer = Layer("cuda", "cuda"), torch.cuda.Stream(), torch.cuda.Stream()
    (k, v), q, step = layer.cache, layer.qkv[:, :4], layer.schedule()
    out = torch.empty_like(q)
    torch.cuda.synchronize()
    with torch.cuda.stream(producer):
        torch.cuda._sleep(50_000_000)
        v.fill_(3)
        layer.attention.run(step, q=q, k=k, v=v, out=out, stream=consumer)
    torch.cuda.synchronize()
    assert_close(out, torch.full_like(out, 3))


@pytest.mark.usefixtures("gpu")
def test_work_stays_in_a_green_context() -> None:
    layer = Layer("cuda", "cuda")
    pages = attnjit.PagedCache(layer.attention.spec, pages=4, requests=2, max_len=32)
    pages.admit(0)
    green = torch.cuda.green_contexts.GreenContext.create(16, 0)
    green.set_context()
    try:
        torch.cuda._sleep(50_000_000)
        layer.qkv.normal_()
        layer.check(layer.step(layer.qkv))
        assert pages.extend({0: 5})["last_page_len"].tolist() == [5, 0]
    finally:
        green.pop_context()
    assert pages.extend({0: 1})["last_page_len"].tolist() == [6, 0]


@pytest.mark.usefixtures("gpu")
def test_objects_may_be_dropped_and_loaded_during_a_capture() -> None:
    layer, graph = Layer("cuda", "cuda"), torch.cuda.CUDAGraph()
    spec = attnjit.Spec(heads=1, head_dim=8, page_size=16)
    pages = attnjit.PagedCache(spec, pages=4, requests=2, max_len=32)
    pages.admit(0)
    pages.extend({0: 5})
    unrelated = [attnjit.Planner().load(spec, "merge"), pages]
    with torch.cuda.graph(graph):
        with pytest.raises(attnjit.ArgumentError, match="cannot capture"):
            pages.extend({0: 1})
        out = layer.step(layer.qkv)
        del pages, unrelated, layer.attention, layer.writer
        gc.collect()
        attnjit.Planner().load(spec, "append")
    graph.replay()
    layer.check(out)


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("length", [4096, 65536])
def test_extend_does_not_wait_for_the_gpu(length: int) -> None:
    spec = attnjit.Spec(heads=1, head_dim=8, page_size=16)
    pages = attnjit.PagedCache(spec, pages=1 << 21, requests=256, max_len=2 * length)
    for request in range(256):
        pages.admit(request)
        pages.extend({request: length + request})
    pages.extend(dict.fromkeys(range(256), 1))
    busy, times = torch.cuda.Event(), []
    torch.cuda._sleep(1_000_000_000)
    busy.record()
    for _ in range(8):
        start = time.perf_counter()
        batch = pages.extend(dict.fromkeys(range(256), 1))
        times.append(time.perf_counter() - start)
    assert not busy.query()
    print(f"extend takes {statistics.median(times) * 1e6:.0f} µs for 256 requests of {length} tokens")
    expected = [page for request in range(256) for page in pages.pages(request)]
    assert batch["page_indices"][: len(expected)].tolist() == expected


@pytest.mark.usefixtures("gpu")
def test_a_cpu_tensor_among_gpu_tensors_is_named() -> None:
    q, k, v = tensors("cuda")
    with pytest.raises(ValueError, match="v is on the CPU; expected cuda:"):
        attnjit.attention(q, k, v.cpu())


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("max_q_len", [1, None])
def test_a_run_takes_under_15_microseconds_of_host_time(max_q_len: int | None) -> None:
    layer = Layer("cuda", "cuda")
    layer.capacity = attnjit.Capacity(requests=2, query_tokens=2, max_q_len=max_q_len)
    step, q, (k, v) = layer.schedule(), layer.qkv[:, :4], layer.cache
    out = torch.empty_like(q)
    bursts = []
    for _ in range(9):
        torch.cuda.synchronize()
        start = time.perf_counter()
        with torch.no_grad():
            for _ in range(100):
                layer.attention.run(step, q=q, k=k, v=v, out=out)
        bursts.append((time.perf_counter() - start) * 1e4)
    print(f"Dispatch.run takes {statistics.median(bursts):.1f} µs of host time with max_q_len {max_q_len}")
    assert statistics.median(bursts) < 15
