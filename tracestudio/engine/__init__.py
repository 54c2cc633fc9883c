"""Runs kernels: device memory, lowering, the JIT, the warp scheduler and the instruction set."""
