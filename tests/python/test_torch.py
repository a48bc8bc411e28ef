import statistics
import time
from typing import Any

import pytest

import attnjit

torch = pytest.importorskip("torch")


def eager(q: Any, k: Any, v: Any, window: int = 1 << 30, bias: Any = 0) -> Any:
    """Causal attention on [batch, tokens, heads, dim] in float64."""
    k, v = (x.double().repeat_interleave(q.shape[2] // x.shape[2], dim=2) for x in (k, v))
    behind = torch.arange(k.shape[1] - q.shape[1], k.shape[1])[:, None] - torch.arange(k.shape[1])
    logits = torch.einsum("bqhd,bkhd->bhqk", q.double(), k) / q.shape[3] ** 0.5 + bias
    hidden = ((behind < 0) | (behind >= window)).to(q.device)
    return torch.einsum("bhqk,bkhd->bqhd", logits.masked_fill(hidden, -torch.inf).softmax(-1), v)


def assert_close(out: Any, expected: Any) -> None:
    torch.testing.assert_close(out.double(), expected.double(), atol=1e-2, rtol=1e-2)


def tensors(device: str, q_len: int = 24, kv_len: int = 48) -> list[Any]:
    shapes = ((2, q_len, 4, 64), (2, kv_len, 2, 64), (2, kv_len, 2, 64))
    return [torch.randn(shape, dtype=torch.bfloat16, device=device) for shape in shapes]


class Layer:
    """A cache write and attention for two decoding requests of two pages each."""

    def __init__(self, device: str, site: str) -> None:
        spec = attnjit.Spec(heads=4, kv_heads=2, head_dim=64, dtype=torch.bfloat16, page_size=16)
        planner = attnjit.Planner(site)
        self.attention, self.writer = planner.load(spec), planner.load(spec, "append")
        self.capacity = attnjit.Capacity(requests=2, query_tokens=2)
        self.workspace = torch.empty(self.attention.workspace_bytes(self.capacity), dtype=torch.uint8, device=device)
        self.cache = torch.randn(2, 4, 16, 2, 64, dtype=torch.bfloat16, device=device)
        self.batch = attnjit.Batch(
            q_indptr=torch.arange(3, dtype=torch.int32, device=device),
            page_table=torch.arange(4, dtype=torch.int32, device=device).view(2, 2),
            kv_lens=torch.full((2,), 20, dtype=torch.int32, device=device),
        )
        self.qkv = torch.randn(2, 8, 64, dtype=torch.bfloat16, device=device)

    def schedule(self) -> attnjit.Schedule:
        return self.attention.schedule(self.batch, self.capacity, self.workspace)

    def run(self, step: attnjit.Schedule, qkv: Any) -> Any:
        q, k, v = (2 * qkv).split([4, 2, 2], dim=1)
        out = q.new_empty(q.shape)
        self.writer.append(self.batch, k=k, v=v, k_cache=self.cache[0], v_cache=self.cache[1])
        self.attention.run(step, q=q, k=self.cache[0], v=self.cache[1], out=out)
        return -out

    def step(self, qkv: Any) -> Any:
        return self.run(self.schedule(), qkv)

    def check(self, out: Any, kv_len: int = 20) -> None:
        k, v = self.cache.view(2, 2, 32, 2, 64)[:, :, :kv_len]
        assert torch.equal(v[:, -1], 2 * self.qkv[:, 6:])
        assert_close(out, -eager(2 * self.qkv[:, None, :4], k, v)[:, 0])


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


def test_one_call_and_merge_compile_with_dynamic_lengths(device: str) -> None:
    def split_attention(q: Any, k: Any, v: Any) -> Any:
        early = attnjit.attention(q, k[:, :16], v[:, :16], mask={"causal": False}, scale=0.125, return_lse=True)
        late = attnjit.attention(q, k[:, 16:], v[:, 16:], return_lse=True)
        return attnjit.merge([early, late])[0]

    compiled = torch.compile(split_attention, fullgraph=True, backend="aot_eager")
    for lengths in ((24, 48), (5, 30), (7, 41)):
        q, k, v = tensors(device, *lengths)
        assert_close(compiled(q, k, v), eager(q, k, v))


def test_a_dispatch_compiles(device: str, site: str) -> None:
    layer = Layer(device, site)
    layer.check(torch.compile(layer.step, fullgraph=True, backend="aot_eager")(layer.qkv))


@pytest.mark.usefixtures("gpu")
def test_inductor_replays_a_dispatch_as_a_cuda_graph() -> None:
    layer = Layer("cuda", "cuda")
    for tensor in (layer.cache, layer.workspace):
        torch._dynamo.mark_static_address(tensor)
    compiled = torch.compile(layer.step, fullgraph=True, mode="reduce-overhead")
    for _ in range(3):
        layer.qkv.normal_()
        layer.check(compiled(layer.qkv))


def test_a_schedule_crosses_into_and_out_of_a_compiled_graph(device: str, site: str) -> None:
    layer = Layer(device, site)
    layer.check(layer.run(torch.compile(layer.schedule, fullgraph=True, backend="aot_eager")(), layer.qkv))
    layer.check(torch.compile(layer.run, fullgraph=True, backend="aot_eager")(layer.schedule(), layer.qkv))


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
