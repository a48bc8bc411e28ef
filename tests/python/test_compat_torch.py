"""`scaled_dot_product_attention` and `flex_attention`, against torch's own."""

import inspect

import pytest
from torch_helpers import assert_close, specs_in_use, torch

import attnjit
from attnjit import compat

from torch.nn.attention import bias as causal_bias  # isort: skip
from torch.nn.attention import flex_attention as flex  # isort: skip

pytestmark = pytest.mark.filterwarnings("ignore:flex_attention called without", "ignore:return_lse is deprecated")


def draw(device, *shapes):
    return [torch.randn(shape, dtype=torch.bfloat16, device=device) for shape in shapes]


def tensors(device, queries=24, keys=48):
    return draw(device, (2, 4, queries, 64), (2, 2, keys, 64), (2, 2, keys, 64))


def assert_like_sdpa(q, k, v, mask=None, function=compat.scaled_dot_product_attention, **options):
    out = function(q, k, v, mask, **options)
    wide = mask.double() if type(mask) is torch.Tensor and mask.is_floating_point() else mask
    expected = torch.nn.functional.scaled_dot_product_attention(q.double(), k.double(), v.double(), wide, **options)
    assert_close(out, expected.nan_to_num())
    return out


@pytest.mark.parametrize("lengths", [(24, 24), (24, 48), (48, 24), (1, 30)])
@pytest.mark.parametrize("is_causal", [False, True])
def test_sdpa_aligns_the_first_query_with_the_first_key(device, lengths, is_causal):
    assert_like_sdpa(*tensors(device, *lengths), is_causal=is_causal, enable_gqa=True)


@pytest.mark.parametrize("shape", [(24, 48), (2, 1, 1, 48), (4, 24, 48), (2, 4, 24, 1)])
def test_sdpa_broadcasts_masks(device, shape):
    visible = torch.rand(shape, device=device) > 0.3
    for mask in (visible, draw(device, shape)[0].masked_fill(~visible, -torch.inf)):
        assert_like_sdpa(*tensors(device), mask, enable_gqa=True)


def test_sdpa_takes_the_lowest_number_for_a_hidden_key(device):
    mask = torch.full((24, 48), torch.finfo(torch.bfloat16).min, dtype=torch.bfloat16, device=device).triu(1)
    assert_like_sdpa(*tensors(device), mask, enable_gqa=True)


@pytest.mark.parametrize("make", [causal_bias.causal_lower_right, causal_bias.causal_upper_left])
def test_sdpa_takes_causal_biases(device, make):
    q, k, v = tensors(device)
    visible = torch.ones(24, 48, dtype=torch.bool, device=device).tril(24 * (make is causal_bias.causal_lower_right))
    out = compat.scaled_dot_product_attention(q, k, v, make(24, 48), enable_gqa=True)
    assert_close(out, assert_like_sdpa(q, k, v, visible, enable_gqa=True))


@pytest.mark.parametrize(
    ("outer", "enable_gqa"),
    [
        (((), (), ()), False),
        (((4,), (2,), (2,)), True),
        (((3, 2, 4), (1, 2, 2), (3, 1, 2)), True),
        (((2, 4), (1, 2), (1, 2)), True),
        (((2, 4), (2, 1), (2, 2)), True),
        (((1, 1), (2, 1), (2, 1)), False),
    ],
    ids=str,
)
def test_sdpa_broadcasts_batches_and_heads(device, outer, enable_gqa):
    q, k, v = draw(device, (*outer[0], 9, 64), (*outer[1], 20, 64), (*outer[2], 20, 64))
    assert_like_sdpa(q, k, v, torch.rand(*outer[0], 9, 20, device=device) > 0.3, enable_gqa=enable_gqa)


@pytest.mark.parametrize("compiled", [False, True])
def test_sdpa_gives_the_layout_of_q(device, compiled):
    function = compat.scaled_dot_product_attention
    function = torch.compile(function, backend="aot_eager", fullgraph=True) if compiled else function
    q, k, v = tensors(device)
    for queries in (q, q.transpose(1, 2).contiguous().transpose(1, 2), q[:, :, :7].contiguous()):
        out = assert_like_sdpa(queries, k, v, None, function, is_causal=True, enable_gqa=True)
        assert out.stride() == queries.stride()
    assert_like_sdpa(q, k, v, torch.rand(24, 48, device=device) > 0.3, function, enable_gqa=True)


def test_sdpa_with_a_scale_of_0_is_the_mean(device):
    assert_like_sdpa(*tensors(device), scale=0.0, enable_gqa=True)


def test_sdpa_refuses_by_name(device):
    q, k, v = tensors(device)
    for given, error, words in (
        ({"dropout_p": 0.5}, attnjit.UnsupportedError, "dropout_p"),
        ({"value": v.clone().requires_grad_()}, attnjit.UnsupportedError, "value requires grad"),
        ({"query": q.float()}, attnjit.UnsupportedError, "query is torch.float32"),
        ({"enable_gqa": False}, attnjit.ArgumentError, "enable_gqa"),
        ({"attn_mask": q.new_zeros(24, 50)}, attnjit.ArgumentError, r"attn_mask has shape \[24, 50\]"),
    ):
        with pytest.raises(error, match=words):
            compat.scaled_dot_product_attention(**{"query": q, "key": k, "value": v, "enable_gqa": True, **given})


def test_flex_has_the_parameters_of_the_original():
    ours, theirs = (inspect.signature(f).parameters.values() for f in (compat.flex_attention, flex.flex_attention))
    described = [[(p.name, p.kind, p.default) for p in parameters] for parameters in (ours, theirs)]
    assert described[0][: len(described[1])] == described[1]


def exact_flex(q, k, v, score_mod=None, mask_mod=None):
    """`out`, `lse` and the largest scores. torch evaluates the functions, on every pair."""
    k, v = (x.double().repeat_interleave(2, 1) for x in (k, v))
    scores = q.double() @ k.mT / 8
    site = torch.meshgrid([torch.arange(size, device=q.device) for size in scores.shape], indexing="ij")
    scores = score_mod(scores, *site) if score_mod else scores
    scores = scores.masked_fill(~mask_mod(*site), -torch.inf) if mask_mod else scores
    return scores.softmax(-1).nan_to_num() @ v, scores.logsumexp(-1), scores.amax(-1)


def documents_and_slopes(device):
    document, slopes = torch.arange(300, device=device) // 110, torch.rand(4, device=device) / 50

    def score_mod(score, batch, head, q_idx, kv_idx):
        score = 5 * torch.tanh(score / 5)
        score += slopes[head] * (kv_idx - q_idx)
        return score

    same = flex.and_masks(lambda b, h, i, j: i + 100 >= j, lambda b, h, i, j: document[i] == document[j])
    return score_mod, same, document, slopes


@pytest.mark.parametrize("compiled", [False, True])
def test_flex_with_captured_tensors_and_a_block_mask(device, compiled):
    torch.compiler.reset()
    function = compat.flex_attention
    function = torch.compile(function, backend="aot_eager", fullgraph=True) if compiled else function
    (q, k, v), (score_mod, mask_mod, _, slopes) = tensors(device, 150, 300), documents_and_slopes(device)
    blocks = flex.create_block_mask(mask_mod, None, None, 150, 300, device=device)
    for _ in range(2):
        slopes *= 2
        out, lse = function(q, k, v, score_mod, blocks, enable_gqa=True, return_lse=True)
        assert out.is_contiguous()
        assert_close(out, flex.flex_attention(q.float(), k.float(), v.float(), score_mod, blocks, enable_gqa=True))
        assert_close(lse, exact_flex(q, k, v, score_mod, mask_mod)[1])


@pytest.mark.parametrize("block_size", [32, (64, 512)])
def test_flex_with_a_mask_for_each_request_and_head(device, block_size):
    def mask_mod(batch, head, i, j):
        return (j >= 100 * batch) & (j < 3 * i * head)

    q, k, v = tensors(device, 70, 600)
    blocks = flex.create_block_mask(mask_mod, 2, 4, 70, 600, device=device, BLOCK_SIZE=block_size)
    out = compat.flex_attention(q, k[:1], v[:1], block_mask=blocks, enable_gqa=True)
    assert_close(out, exact_flex(q, k[:1], v[:1], None, mask_mod)[0])


@pytest.mark.parametrize("compiled", [False, True])
def test_flex_reads_a_table_that_is_only_added_as_a_bias(device, compiled, monkeypatch):
    torch.compiler.reset()
    function = compat.flex_attention
    function = torch.compile(function, backend="aot_eager", fullgraph=True) if compiled else function
    (q, k, v), (table,), specs = tensors(device), draw(device, (60, 4, 30)), specs_in_use(monkeypatch)
    for score_mod in (lambda s, b, h, i, j: s + table[j, h, i], lambda s, b, h, i, j: table[j, b, i].float() + s):
        assert_close(function(q, k, v, score_mod, enable_gqa=True), exact_flex(q, k, v, score_mod)[0])
    assert [(spec.bias, spec.score_mod) for spec in specs] == [("bf16", None)]


def test_flex_keeps_to_lists_that_have_no_function(device):
    q, k, v = tensors(device, 256, 384)
    entries = torch.tensor([[[[2, 0, 1], [1, 0, 2]]]], dtype=torch.int32, device=device)
    blocks = flex.BlockMask.from_kv_blocks(torch.tensor([[[2, 1]]], dtype=torch.int32, device=device), entries)
    out = compat.flex_attention(q, k, v, block_mask=blocks, enable_gqa=True)
    assert_close(out, exact_flex(q, k, v, None, lambda b, h, i, j: (i < 128) != (j // 128 == 1))[0])
    with pytest.raises(attnjit.ArgumentError, match=r"block_mask is for \[1, 1, 256, 384\]"):
        compat.flex_attention(q[:, :, :100], k, v, block_mask=blocks, enable_gqa=True)


def test_flex_gives_the_results_that_are_asked_for(device):
    q, k, v = tensors(device)
    expected = exact_flex(q, k, v)
    assert_close(compat.flex_attention(q, k, v, enable_gqa=True, kernel_options={"BLOCK_M": 64}), expected[0])
    if hasattr(flex, "AuxRequest"):  # From torch 2.9 on.
        out, aux = compat.flex_attention(q, k, v, enable_gqa=True, return_aux=flex.AuxRequest(True, True))
        for got, wanted in zip((out, *aux), expected, strict=True):
            assert_close(got, wanted)
        assert compat.flex_attention(q, k, v, enable_gqa=True, return_aux=flex.AuxRequest())[1] == (None, None)


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("by_inductor", [False, True])
def test_cuda_graphs_follow_the_tensors(by_inductor):
    torch.compiler.reset()
    (q, k, v), (score_mod, mask_mod, _, slopes) = tensors("cuda", 150, 300), documents_and_slopes("cuda")
    blocks, graph = flex.create_block_mask(mask_mod, None, None, 150, 300), torch.cuda.CUDAGraph()

    def call():
        dense = compat.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        return dense, compat.flex_attention(q, k, v, score_mod, blocks, enable_gqa=True)

    if by_inductor:
        replay = torch.compile(call, fullgraph=True, mode="reduce-overhead")
    else:
        call()
        with torch.cuda.graph(graph):
            results = call()

        def replay():
            return graph.replay() or results

    for _ in range(4):
        q.normal_()
        slopes *= 2
        dense, masked = replay()
        assert_close(dense, exact_flex(q, k, v, None, lambda b, h, i, j: j <= i)[0])
        assert_close(masked, exact_flex(q, k, v, score_mod, mask_mod)[0])
