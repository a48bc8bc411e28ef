"""`attnjit.reference`, the checks of cache writes, and the variables that check and dump calls."""

import json
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest
from torch_helpers import Layer, assert_close, eager, ints, tensors, torch

import attnjit


def assert_exact(result: Any, expected: Any, tolerance: float = 1e-12) -> None:
    torch.testing.assert_close(result, expected, atol=tolerance, rtol=tolerance)


@pytest.fixture
def debugging(monkeypatch: pytest.MonkeyPatch) -> Iterator[Callable[..., None]]:
    """Sets variables. They are read when kernels load, so `attention` must forget those that it has."""

    def forget_kernels() -> None:
        attnjit._eager._load.cache_clear()
        attnjit._memo._layers.clear()

    def set_variables(**values: Any) -> None:
        for name, value in values.items():
            monkeypatch.setenv(f"ATTNJIT_{name}", str(value))
        forget_kernels()

    yield set_variables
    forget_kernels()


def replay(folder: Path, device: str) -> subprocess.CompletedProcess[str]:
    flags = ["--emulate"] if device == "cpu" else []
    return subprocess.run(["attnjit", "run", folder, *flags], capture_output=True, text=True)


def test_the_reference_is_exact_with_no_gpu_or_emulator() -> None:
    q, k, v = tensors("cpu")
    assert_exact(attnjit.reference(q, k, v), eager(q, k, v))
    assert_exact(attnjit.reference(q.float(), k.float(), v.float(), window=5), eager(q, k, v, 5))
    q, k, v = (x[..., :20] for x in (q, k, v))
    assert_exact(attnjit.reference(q[1], k[1], v[1]), eager(q, k, v)[1])


def test_the_reference_takes_ragged_paged_and_quantised_tensors(device: str) -> None:
    q, k, v = tensors(device)
    k, v = ((x * 20).to(torch.int8) for x in (k, v))
    pages = {"page_table": [[5, 4, 3], [2, 1, 0]], "kv_lens": [48, 48], "k_scale": 1 / 16, "v_scale": 0.5}
    caches = (x.view(6, 16, 2, 64).flip(0) for x in (k, v))
    out, lse = attnjit.reference(q.flatten(0, 1), *caches, q_indptr=[0, 24, 47], **pages, return_lse=True)
    assert_exact(out[:24], eager(q, k / 16, v / 2)[0])
    assert_exact(out[24:47], eager(q[:, :23], k / 16, v / 2)[1])
    assert_exact(lse[23, 3], (k[0, :, 1].double() / 16 @ q[0, 23, 3].double() / 8).logsumexp(0))
    assert (out[47].abs().max(), lse[47].max()) == (0, -torch.inf)


def test_the_reference_takes_ranges_lists_a_bias_and_hooks(device: str) -> None:
    q, k, v = tensors(device)
    bias, keys = torch.randn(4, 48, device=device), torch.arange(48, device=device)
    hidden = torch.zeros(48, device=device).masked_fill((keys % 3 == 0) | (keys < 5), -torch.inf)
    masks = {"key_ranges": ints(device, [5, 48]).expand(2, 24, 2), "bias": bias[:, None]}
    out = attnjit.reference(q, k, v, selected=keys[keys % 3 > 0].expand(2, 24, 1, -1), **masks)
    assert_exact(out, eager(q, k, v, bias=bias[:, None] + hidden))

    hooks = {"mask_mod": "kv_pos % step > 0 && kv_pos >= 5", "score_mod": "score + table(head, kv_pos)"}
    out = attnjit.reference(q, k, v, **hooks, tensors={"table": bias.T.contiguous().T}, scalars={"step": 3})
    assert_exact(out, eager(q, k, v, bias=bias[:, None] + hidden), 1e-5)


def test_the_reference_takes_python_hooks_a_capacity_and_split_latents(device: str) -> None:
    q, k, v = tensors(device)
    bias = torch.randn(4, 48, device=device)
    out = attnjit.reference(q, k, v, score_mod=lambda score, b, h, i, j: score + bias[h, j], splits=2, max_q_len=24)
    assert_exact(out, eager(q, k, v, bias=bias[:, None]), 1e-5)
    out = attnjit.reference(q[..., :32], k[..., :32], q_rope=q[..., 32:], k_rope=k[..., 32:])
    assert_exact(out, eager(q, k, k[..., :32]))


def test_the_reference_names_what_is_wrong() -> None:
    q, k, v = tensors("cpu")
    with pytest.raises(attnjit.ArgumentError, match="page 1 of request 1 has id 2"):
        attnjit.reference(q, k, v, page_table=[[0, 1], [1, 2]], kv_lens=[50, 50])
    with pytest.raises(attnjit.ArgumentError, match="k_scale was given"):
        attnjit.reference(q, k, v, k_scale=2)
    with pytest.raises(attnjit.ArgumentError, match="q_positions was given"):
        attnjit.reference(q[0], k[0], v[0], q_positions=list(range(24)))


@pytest.mark.parametrize(
    ("table", "q_lens", "kv_lens", "slots", "message"),
    [
        ([[0, 1], [0, 2]], [1, 1], [20, 20], None, None),  # A shared prefix.
        ([[0, 1], [0, 2]], [20, 1], [20, 17], None, None),  # One that this very step writes.
        ([[0, 1], [0, 1]], [1, 0], [20, 19], None, None),  # A fork, of which one side goes on.
        ([[0, 1], [-1, -1]], [1, 5], [20, 0], None, None),  # Padding.
        ([[0, 1], [0, 1]], [1, 1], [20, 20], None, "requests 0 and 1 both write page 1;"),
        ([[0, 1], [2, 1]], [1, 1], [18, 30], None, "requests 0 and 1 both write page 1;"),
        (
            [[0, 1], [1, 2]],
            [1, 1],
            [20, 20],
            None,
            "request 0 writes its key 19 to page 1, where request 1 has its key 3",
        ),
        (
            [[0, 0], [1, 2]],
            [20, 1],
            [20, 20],
            None,
            "request 0 writes its key 0 to page 0, where request 0 has its key 16",
        ),
        ([[0, 1], [2, 4]], [1, 1], [20, 20], None, "request 1: its page 1 in page_table is 4; accepted: 0 to 3"),
        ([[0, 1], [2, 3]], [1, 1], [20, 33], None, "request 1: its length in kv_lens is 33; accepted: 0 to 32"),
        ([[0, 1], [2, 3]], [20, 2], [20, 20], None, "request 1: its length by q_indptr is 2; accepted: 0 to 1"),
        ([[0, 1], [2, 3]], [5, 1], [3, 20], None, "request 0: it has 5 new tokens and 3 keys"),
        ([[0, 1], [2, 3]], [1, 1], [20, 20], [19, 20], "requests 0 and 1 both write page 1;"),
        (None, None, None, [19, 20, -1, -1], None),
        (None, None, None, [19, 20, -1, 19], "tokens 0 and 3 both write slot 19, which is row 3 of page 1"),
        (None, None, None, [19, 64], "token 1: its slot is 64; accepted: -1 to 63"),
    ],
)
def test_check_append(device, site, table, q_lens, kv_lens, slots, message):
    layer, batch = Layer(device, site), {}
    if table:
        offsets = torch.tensor([0, *q_lens], device=device).cumsum(0)
        batch = {"q_indptr": offsets, "page_table": ints(device, table), "kv_lens": ints(device, kv_lens)}
    new, before = layer.qkv.new_zeros(len(slots) if slots else 21, 2, 64), layer.cache.clone()
    args = {"k": new, "v": new, "k_cache": layer.cache[0], "v_cache": layer.cache[1]}
    args["slots"] = torch.tensor(slots, device=device) if slots else None
    if message:
        with pytest.raises(attnjit.ArgumentError, match=message):
            layer.writer.check_append(batch, **args)
    else:
        layer.writer.check_append(batch, **args)
    assert torch.equal(layer.cache, before)


def test_the_variable_checks_before_anything_is_written(device, site, debugging):
    debugging(CHECK=1)
    layer = Layer(device, site)
    layer.check(layer.step(layer.qkv))
    before = layer.cache.clone()
    layer.batch["page_table"][1, 1] = 1
    with pytest.raises(attnjit.ArgumentError, match="ATTNJIT_CHECK: append: requests 0 and 1 both write page 1"):
        layer.step(3 * layer.qkv)
    assert torch.equal(layer.cache, before)
    layer.batch["page_table"][1] = ints(device, [9, 3])
    with pytest.raises(
        attnjit.ArgumentError, match="ATTNJIT_CHECK: attention: request 1: its page 0 in page_table is 9"
    ):
        layer.step(layer.qkv)


def test_the_variable_checks_the_other_operations(device, site, debugging):
    debugging(CHECK=1)
    planner = attnjit.Planner(site)
    lists = {"select": {"count": 4}, "indexer": {"heads": 1, "head_dim": 64}}
    latent = attnjit.Spec(heads=1, head_dim=64, v_head_dim=32, shared_kv=True, page_size=16, **lists)
    cache, rows = (torch.zeros(*sizes, 1, 64, dtype=torch.bfloat16, device=device) for sizes in ((2, 16), (2,)))
    offsets, half = ints(device, [0, 1, 2]), rows[:, 0, :32]
    fresh = {"k_nope": half[:, None], "k_rope": half, "v": rows, "offsets": offsets}
    picks = {"selected": ints(device, [[[0] * 4]] * 2), "workspace": rows.new_empty(1 << 16, dtype=torch.uint8)}
    for spec, operation, args in (
        (latent, "mla_append", {"latent": half, "k_rope": half, "cache": cache}),
        (latent, "mla_gather", {"cache": cache, "out": rows[:, 0], "offsets": offsets}),
        (latent, "select", {"q": rows, "k": cache, **picks}),
        (
            attnjit.Spec(heads=1, head_dim=64, page_size=16),
            "mla_expand",
            {"fresh": fresh, "k": cache, "v": cache.clone()},
        ),
    ):
        call = getattr(planner.load(spec, operation), operation)
        batch = {"q_indptr": offsets, "kv_lens": ints(device, [1, 1]), "page_table": ints(device, [[0], [1]])}
        call(batch, **args)
        batch["page_table"][1] = 2
        with pytest.raises(attnjit.ArgumentError, match=f"{operation}: request 1: its page 0 in page_table is 2"):
            call(batch, **args)


def test_a_dumped_call_replays_and_a_wrong_result_shows(device, debugging, tmp_path, capfd):
    debugging(DUMP=tmp_path, DUMP_CALLS=1, LOG="true")
    q, cache = tensors(device)[0], torch.randn(500, 2, 2, 16, 64, device=device).round().to(torch.int8)
    table = [[400, 7, 9], [400, 7, 499]]
    options = {"score_mod": "score + bias[head * 48 + kv_pos]", "tensors": {"bias": torch.randn(4, 48, device=device)}}
    options |= {"page_table": table, "kv_lens": [48, 48], "window": 10, "v_scale": 0.5}
    k, v = cache.transpose(2, 3).unbind(1)
    attnjit.attention(-q, k, v, **options)
    assert_close(attnjit.attention(q, k, v, **options), attnjit.reference(q, k, v, **options))

    (folder,) = tmp_path.iterdir()
    log = capfd.readouterr().err
    assert f"call 1 is dumped in {folder}" in log
    logged = json.loads(next(line[line.index("{") :] for line in log.splitlines() if "attention on sm_" in line))
    assert attnjit.Spec(logged) == attnjit.Spec.from_json((folder / "spec.json").read_text())
    assert replay(folder, device).stdout.endswith("the same bits\n")

    data = bytearray((folder / "call.safetensors").read_bytes())
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    assert header["k"]["shape"] == [4, 16, 2, 64]
    data[start + header["out"]["data_offsets"][0] + 2 * 64 * 5 + 1] = 0x42
    (folder / "call.safetensors").write_bytes(data)
    result = replay(folder, device)
    assert (result.returncode, "ok: all 192 rows match" in result.stdout) == (1, True)
    assert "the dumped result differs from the float64 reference: 1 of 192 rows" in result.stderr
    assert "request 0, query 1, head 1" in result.stderr


@pytest.mark.usefixtures("gpu")
def test_a_cuda_graph_is_neither_broken_nor_dumped(debugging, tmp_path):
    debugging(DUMP=tmp_path, CHECK=1)
    layer, graph = Layer("cuda", "cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = layer.step(layer.qkv)
    graph.replay()
    layer.check(out)
    assert not any(tmp_path.iterdir())


def test_a_transformers_model_is_checked_and_dumped(device, debugging, tmp_path):
    from test_transformers import PROMPT, build, padded_batch, stepwise_logits

    debugging(DUMP=tmp_path, CHECK=1)
    stepwise_logits(build("mistral", device)["attnjit"], *padded_batch(device, PROMPT + 4))
    folders = sorted(tmp_path.iterdir())
    assert [folder.name[:9] for folder in folders] == [f"call-000{call}" for call in range(8)]
    for folder in (folders[0], folders[-1]):
        result = replay(folder, device)
        assert (result.returncode, result.stdout.endswith("the same bits\n")) == (0, True), result.stderr
