"""Context parallelism: each rank holds a stretch of the keys, and `merge` joins the partial results.

torchrun --nproc-per-node 2 examples/python/shard_keys.py
"""

import torch
import torch.distributed as dist
from ranks import all_gather, process_group

import attnjit


def main() -> None:
    with process_group() as device:
        rank, ranks = dist.get_rank(), dist.get_world_size()
        torch.manual_seed(0)
        q = torch.randn(2, 4, 8, 64).to(device, torch.bfloat16)
        k, v = torch.randn(2, 2, 100 * ranks, 2, 64).to(device, torch.bfloat16)
        sinks = 5 * torch.rand(8).to(device)

        # The queries belong to the last keys, so only the last rank is causal. It alone counts the sinks.
        last = rank == ranks - 1
        own_k, own_v = (x.chunk(ranks, dim=1)[rank] for x in (k, v))
        out, lse = attnjit.attention(q, own_k, own_v, causal=last, sinks=sinks if last else None, return_lse=True)
        out, lse = attnjit.merge(list(zip(all_gather(out), all_gather(lse), strict=True)))

        torch.testing.assert_close(out, attnjit.attention(q, k, v, sinks=sinks), atol=1e-2, rtol=1e-2)
        print(f"rank {rank}: the merged parts match attention on one device")


if __name__ == "__main__":
    main()
