"""torch.compile, torch.export, tracers, and tensors that have no memory."""

from typing import Any

import pytest
from torch_helpers import Layer, assert_close, eager, tensors, torch

import attnjit

from torch._subclasses import FakeTensorMode  # isort: skip
from torch.fx.experimental.proxy_tensor import make_fx  # isort: skip


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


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


@pytest.mark.parametrize("dynamic", [None, True])
def test_one_compiled_function_serves_layers_with_other_numbers(device, dynamic):
    def layer(q, k, v, window, gain):
        return attnjit.attention(q, k, v, mask={"window": window}, scale=gain * q.shape[-1] ** -0.5, k_scale=1.0)

    compiled, (q, k, v) = torch.compile(layer, backend="aot_eager", dynamic=dynamic, fullgraph=True), tensors(device)
    for window, gain in ((10, 1.0), (-1, 1.0), (-1, 2.0), (10, 1.0)):
        assert_close(compiled(q, k, v, window, gain), eager(gain * q, k, v, window % 100))


def test_a_compiled_call_takes_cache_scales_as_numbers(device):
    q, k, v = tensors(device)
    k, v = (8 * k).to(torch.int8), (8 * v).to(torch.int8)
    compiled = torch.compile(attnjit.attention, backend="aot_eager", fullgraph=True)
    for scale in (0.125, 0.0625, 0.03125):
        assert_close(compiled(q, k, v, k_scale=scale, v_scale=scale), eager(q, scale * k, scale * v))


def test_a_scale_in_a_tensor_is_not_frozen(device):
    compiled = torch.compile(lambda q, k, v, scale: attnjit.attention(q, k, v, scale=scale), backend="aot_eager")
    q, k, v = tensors(device)
    for gain in (1, 2):
        assert_close(compiled(q, k, v, torch.tensor(gain / 8)), eager(gain * q, k, v))


def test_equal_layers_share_one_graph_and_others_get_their_own(device, site):
    graphs = []

    def counting(graph, inputs):
        graphs.append(graph)
        return graph

    compiled = torch.compile(Layer.step, backend=counting, fullgraph=True)
    for _ in range(3):
        layer = Layer(device, site)
        layer.check(compiled(layer, layer.qkv))
    assert len(graphs) == 1
    layer.attention = attnjit.Planner(site).load(attnjit.Spec(layer.attention.spec.to_dict(), mask={"window": 1}))
    assert_close(compiled(layer, layer.qkv), -2 * layer.qkv[:, 6:].repeat_interleave(2, dim=1))


# From one layer's part of a buffer to the compiled function's arguments, and from those to K and V.
CACHE_VIEWS = {
    "two inputs": (lambda part: part.unbind(), lambda k, v: (k, v)),
    "two interleaved inputs": (lambda part: part.view(4, 2, 16, 2, 64).unbind(1), lambda k, v: (k, v)),
    "selected inside": (lambda part: [part], lambda both: (both[0], both[1])),
    "sliced inside": (lambda part: [part.flatten(0, 1)], lambda both: (both[:4], both[4:])),
    "interleaved inside": (lambda part: [part.view(4, 2, 16, 2, 64)], lambda both: both.unbind(1)),
}


@pytest.mark.parametrize("views", CACHE_VIEWS)
@pytest.mark.parametrize(
    ("backend", "dynamic", "mode"),
    [("inductor", False, "no_grad"), ("inductor", True, "inference_mode"), ("aot_eager", False, "no_grad")],
)
def test_a_compiled_append_writes_views_of_one_buffer(device, site, views, backend, dynamic, mode):
    outside, inside = CACHE_VIEWS[views]
    layer = Layer(device, site)

    def write(*given):
        k_cache, v_cache = inside(*given)
        layer.writer.append(layer.batch, k=layer.qkv[:, 4:6], v=layer.qkv[:, 6:], k_cache=k_cache, v_cache=v_cache)

    compiled = torch.compile(write, backend=backend, dynamic=dynamic, fullgraph="inside" in views)
    with getattr(torch, mode)():
        expected = torch.randn(3, *layer.cache.shape, dtype=torch.bfloat16, device=device)
        got = expected.clone()
        for index in (1, 0, 2):
            write(*outside(expected[index]))
            compiled(*outside(got[index]))
            assert torch.equal(got, expected)


def test_inductor_writes_a_cache_where_it_lies(device, site, monkeypatch):
    layer, addresses = Layer(device, site), []
    launch = attnjit.Dispatch._launch

    def watched(self, method, batch, args, stream):
        addresses.append([args["k_cache"].data_ptr(), args["v_cache"].data_ptr()])
        launch(self, method, batch, args, stream)

    def write(k_cache, v_cache):
        layer.writer.append(layer.batch, k=layer.qkv[:, 4:6], v=layer.qkv[:, 6:], k_cache=k_cache, v_cache=v_cache)

    monkeypatch.setattr(attnjit.Dispatch, "_launch", watched)
    torch.compile(write, dynamic=True)(*layer.cache)
    layer.check(torch.compile(layer.step, fullgraph=True)(layer.qkv))
    assert addresses == 2 * [[cache.data_ptr() for cache in layer.cache]]


class Wrapped(torch.nn.Module):
    def __init__(self, call: Any) -> None:
        super().__init__()
        self.call = call

    def forward(self, *inputs: Any) -> Any:
        return self.call(*inputs)


TRACERS = {
    "export": lambda call, inputs: torch.export.export(Wrapped(call), inputs, strict=False).module(),
    "strict export": lambda call, inputs: torch.export.export(Wrapped(call), inputs, strict=True).module(),
    "make_fx": lambda call, inputs: make_fx(call)(*inputs),
    "make_fx before dispatch": lambda call, inputs: make_fx(call, pre_dispatch=True)(*inputs),
}
if hasattr(torch.jit, "trace"):  # Recent versions have dropped it.
    TRACERS["jit"] = lambda call, inputs: torch.jit.trace(call, inputs, check_trace=False)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("tracer", TRACERS)
def test_a_traced_call_works_on_new_inputs(device, tracer):
    def call(q, k, v):
        return attnjit.merge([attnjit.attention(q, k, v, window=10, return_lse=True)])[0]

    traced, fresh = TRACERS[tracer](call, tuple(tensors(device))), tensors(device)
    assert_close(traced(*fresh), eager(*fresh, window=10))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("tracer", TRACERS)
def test_a_traced_dispatch_works_on_new_inputs_or_is_refused(device, site, tracer):
    layer = Layer(device, site)

    def call(qkv, cache, workspace):
        step, out = layer.attention.schedule(layer.batch, layer.capacity, workspace), qkv.new_empty(2, 4, 64)
        layer.writer.append(layer.batch, k=2 * qkv[:, 4:6], v=2 * qkv[:, 6:], k_cache=cache[0], v_cache=cache[1])
        layer.attention.run(step, q=2 * qkv[:, :4], k=cache[0], v=cache[1], out=out)
        return -out

    examples = (torch.zeros_like(layer.qkv), torch.zeros_like(layer.cache), layer.workspace)
    if tracer == "jit":
        with pytest.raises(attnjit.UnsupportedError, match=r"torch\.jit\.trace"):
            TRACERS[tracer](call, examples)
    else:
        layer.check(TRACERS[tracer](call, examples)(layer.qkv, layer.cache, layer.workspace))


def test_fake_and_meta_tensors_give_shapes(device):
    def check(q, k, v):
        out, lse = attnjit.merge([attnjit.attention(q, k, v[..., :20], return_lse=True)])
        assert (out.shape, out.dtype, out.device, lse.shape) == ((2, 24, 4, 20), q.dtype, q.device, (2, 24, 4))

    check(*tensors("meta"))
    with FakeTensorMode():
        fakes = tensors(device)
        check(*fakes)
    check(*fakes)


@pytest.mark.filterwarnings("ignore")
def test_tensors_with_no_memory_of_their_own_are_refused_by_name(device, site):
    layer = Layer(device, site)
    for unreal in (layer.qkv.to("meta"), FakeTensorMode().from_tensor(layer.qkv)):
        with pytest.raises(attnjit.ArgumentError, match=r"^k "):
            layer.writer.append(
                layer.batch, k=unreal[:, 4:6], v=unreal[:, 6:], k_cache=layer.cache[0], v_cache=layer.cache[1]
            )


@pytest.mark.parametrize("transform", ["vmap", "functionalize"])
def test_the_transforms_of_torch_func_are_refused(device, transform):
    with pytest.raises(attnjit.UnsupportedError, match=r"torch\.func"):
        getattr(torch.func, transform)(attnjit.attention)(*tensors(device))
