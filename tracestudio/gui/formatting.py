"""Numbers and names where the window is short of room."""


def short(value: float) -> str:
    """In about five characters."""
    for size, suffix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size * 0.9995 and abs(value) >= 10_000:
            return f"{value / size:.3g}{suffix}"
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}" if abs(value) >= 1 else f"{value:.2g}"


def heading(name: str) -> str:
    return name[:1].upper() + name[1:]
