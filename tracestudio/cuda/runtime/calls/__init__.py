"""The runtime's functions, a module for each concern."""

from tracestudio.cuda.runtime.calls import (  # noqa: F401
    arrays,
    copies,
    devices,
    errors,
    graphs,
    kernels,
    launches,
    memory,
    pools,
    registration,
    streams,
    textures,
)
