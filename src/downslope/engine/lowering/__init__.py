"""From traced values to kernel calls: simplify, schedule, write the fused kernels, record."""
