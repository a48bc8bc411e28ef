"""Tensor parallelism: each rank holds some KV heads with their query heads, and attention needs no communication.

torchrun --nproc-per-node 2 examples/python/shard_heads.py
"""

import torch
import torch.distributed as dist
from ranks import all_gather, process_group

import attnjit


def main() -> None:
    with process_group() as device:
        rank, ranks = dist.get_rank(), dist.get_world_size()
        torch.manual_seed(0)
        q, k, v = (torch.randn(1, 48, heads * ranks, 64).to(device, torch.bfloat16) for heads in (4, 1, 1))

        own_q, own_k, own_v = (x.chunk(ranks, dim=2)[rank] for x in (q, k, v))
        out = torch.cat(all_gather(attnjit.attention(own_q, own_k, own_v)), dim=2)

        torch.testing.assert_close(out, attnjit.attention(q, k, v), atol=1e-2, rtol=1e-2)
        print(f"rank {rank}: the gathered heads match attention on one device")


if __name__ == "__main__":
    main()
