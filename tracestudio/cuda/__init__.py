"""CUDA sources and programs: compilers, fatbins, names and the stand-in runtime."""
