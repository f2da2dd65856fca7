"""Prints the bytes that a copy within the GPU reads and writes in a second."""

import torch

from peer import warm_median

source = torch.rand(2**28, dtype=torch.float64, device="cuda")
target = torch.empty_like(source)
seconds = warm_median(lambda: (target.copy_(source), torch.cuda.synchronize()))
print(2 * source.nbytes / seconds)
