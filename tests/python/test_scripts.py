"""The examples."""

import os
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import pytest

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
