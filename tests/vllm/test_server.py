"""`vllm serve`, as the README starts it."""

import contextlib
import json
import os
import subprocess
import sys
import time

import httpx
import models
import torch
from engines import OPTIONS, TOLERANCE, expected_logprobs, random_prompts


def flags_of(options):
    for name, value in options.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            yield f"--{flag}" if value else f"--no-{flag}"
        else:
            yield from (f"--{flag}", value if isinstance(value, str) else json.dumps(value))


@contextlib.contextmanager
def client_of_server(model, socket):
    command = [sys.executable, "-m", "vllm.entrypoints.cli.main", "serve", model, "--uds", socket, *flags_of(OPTIONS)]
    server = subprocess.Popen(command, env=os.environ | {"VLLM_ENABLE_V1_MULTIPROCESSING": "1"})
    try:
        with httpx.Client(
            transport=httpx.HTTPTransport(uds=str(socket)), base_url="http://vllm", timeout=300
        ) as client:
            deadline = time.monotonic() + 600
            while not answers(client):
                assert server.poll() is None and time.monotonic() < deadline, "the server did not start"
                time.sleep(0.5)
            yield client
    finally:
        server.terminate()
        server.wait()


def answers(client):
    try:
        return client.get("/health").is_success
    except httpx.ConnectError:
        return False


def test_the_server_completes_prompts(tmp_path):
    reference = models.llama(tmp_path)
    prompts = [each["prompt_token_ids"] for each in random_prompts(3, 41)]
    asked = {"prompt": prompts, "max_tokens": 4, "temperature": 0, "logprobs": 0, "ignore_eos": True}
    with client_of_server(tmp_path, tmp_path / "socket") as client:
        reply = client.post(
            "/v1/completions", json=asked | {"return_token_ids": True, "return_tokens_as_token_ids": True}
        )

    assert reply.is_success, reply.text
    for prompt, choice in zip(prompts, reply.json()["choices"], strict=True):
        expected = expected_logprobs(reference, prompt, choice["token_ids"])[range(4), choice["token_ids"]]
        assert (expected - torch.tensor(choice["logprobs"]["token_logprobs"])).abs().max() < TOLERANCE
