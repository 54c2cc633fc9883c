"""The scheduler and the checked access routines: Python that Numba compiles once, into the code cache."""
