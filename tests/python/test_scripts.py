"""The examples, and all of the race script but its clock."""

import contextlib
import importlib
import os
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import attnjit

ROOT = Path(__file__).parents[2]
# Today's, and those of each release.
EXAMPLES = [ROOT / "examples/python", *sorted(ROOT.glob("tests/compat/*/python"))]
for_all_examples = pytest.mark.parametrize("folder", EXAMPLES, ids=lambda folder: folder.parent.name)


@pytest.mark.usefixtures("device")
@for_all_examples
def test_engine_example(folder: Path, capsys: pytest.CaptureFixture[str]) -> None:
    runpy.run_path(str(folder / "engine_step.py"), run_name="__main__")
    assert "42 and 26 tokens" in capsys.readouterr().out


@pytest.mark.usefixtures("device")
@pytest.mark.parametrize("example", ["shard_heads.py", "shard_keys.py"])
@for_all_examples
def test_sharding_example_on_two_processes(folder: Path, example: str) -> None:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "GLOO_SOCKET_IFNAME": "lo", "WORLD_SIZE": "2"}
    command = [sys.executable, str(folder / example)]
    ranks = [
        subprocess.Popen(command, env={**os.environ, **group, "RANK": rank}, stdout=subprocess.PIPE, text=True)
        for rank in "01"
    ]
    try:
        for rank in ranks:
            assert "match attention on one device" in rank.communicate(timeout=300)[0]
            assert rank.returncode == 0
    finally:
        for rank in ranks:
            rank.kill()


@pytest.mark.parametrize("name", ["documents", "documents-mod", "blocks", "window", "padded", "bias"])
def test_the_race_states_each_mask_alike_for_all(device, monkeypatch, name):
    monkeypatch.syspath_prepend(ROOT / "tools/bench")
    race = importlib.import_module("race")
    (listed,) = race.list_workloads("attnjit", f"^mask-{name}$")
    assert len(listed.parts) == {"documents": 12, "documents-mod": 12, "padded": 8}.get(name, 0)
    select = listed.spec["select"] and listed.spec["select"] | {"count": 6}
    spec = listed.spec | {"heads": 1, "kv_heads": 1, "head_dim": 16, "v_head_dim": 16, "select": select}
    requests = [[768, 768]] * (2 if name == "padded" else 1)
    inputs = race.Inputs(race.Workload(listed.name, "attention", spec, requests, [300, 468]), device)
    out = race.race_peers.ours(inputs)()
    assert inputs.error(out) < race.TOLERANCE < inputs.error(1.05 * out)


def test_the_race_checks_results_and_draws(device: str, monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    pytest.importorskip("matplotlib")
    monkeypatch.syspath_prepend(ROOT / "tools/bench")
    race = importlib.import_module("race")
    options = {"mask": {"window": 9}, "softcap": 3, "sinks": True, "position_encoding": "alibi"}
    spec = attnjit.Spec(heads=4, kv_heads=2, head_dim=64, page_size=16, **options)
    inputs = race.Inputs(race.Workload("small", "attention", spec.to_dict(), [[20, 20], [1, 37]]), device)
    out = race.race_peers.ours(inputs)()
    assert inputs.error(out) < race.TOLERANCE < inputs.error(1.05 * out)
    assert inputs.flops() == 4 * 4 * 64 * (45 + 11 * 9 + 9)

    row = race.Row("small", 10**11, 10**6, {"attnjit": 200, "cudnn": 300, "flash2": 250}, {"flex": "wrong"})
    assert race.table_line(row, ["attnjit", "flex"]) == "| small | 200.0 | failed | 500 TFLOP/s | 1.25 |"
    race.draw_chart([row], "card", tmp_path / "race.svg")
    assert "1.25 (flash2)" in (tmp_path / "race.svg").read_text()


@pytest.mark.parametrize("name", ["sparse-prefill-16", "sparse-decode-16", "index-decode"])
def test_the_sparse_race_states_its_work(device, monkeypatch, name):
    monkeypatch.syspath_prepend(ROOT / "tools/bench")
    sparse = importlib.import_module("race_sparse")
    (listed,) = sparse.race.listed("attnjit", f"^{name}$")
    spec = listed.spec | {"select": {"count": 64}}
    workload = sparse.Workload(name, listed.operation, spec, [[2, 128]] * 2)
    refused = "decode" in name and sparse.torch.__version__ < "2.10"
    with pytest.raises(attnjit.ArgumentError, match="fp8 needs torch") if refused else contextlib.nullcontext():
        if listed.operation == "select":
            selected = sparse.indexer_call(sparse.PagedBatch(workload, device))()
            assert (selected.diff() > 0).all() and selected.min() >= 0 and 64 <= selected.max() < 128
        else:
            inputs = sparse.LatentInputs(workload, device)
            out = sparse.ours(inputs)()
            assert inputs.error(out) < sparse.race.TOLERANCE < inputs.error(1.05 * out)
