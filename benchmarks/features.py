"""Time each feature through the API and the command line, on a small matrix product and on ten times its work.

Caches are warm: each thing is done twice, and the second time counts.
"""

import itertools
import os
import subprocess
import sys
import tempfile
import time

import numpy as np

import tracestudio
from tracestudio.paths import RESOURCES
from tracestudio.plugins import registry

SOURCE = RESOURCES / "examples" / "matmul.cu"
SIZES = 128, 272  # the work grows with the cube
_numbers = itertools.count()


def fresh(suffix=""):
    return f"output{next(_numbers)}{suffix}"


def command(*words):
    """Words that are functions are called each time."""

    def run():
        given = [word() if callable(word) else word for word in words]
        subprocess.run([sys.executable, "-m", "tracestudio", *given], check=True, capture_output=True)

    return run


def features(n):
    """Yield a name, its call through the API, and its command."""
    module, matrices = tracestudio.load(SOURCE), np.ones((3, n * n), np.float32)
    example = "run", "matmul", "-p", f"n={n}"

    def launch(**options):
        return module.launch("matmul", (n // 16, n // 16), (16, 16), [*matrices, n], **options)

    run, stored = launch(), fresh(".tstrace")
    run.save(stored)
    yield "compile", lambda: tracestudio.load(SOURCE, text=f"{SOURCE.read_text()}// {time.time()}"), None
    yield "load, compiled before", lambda: tracestudio.load(SOURCE), None
    yield "launch", lambda: launch(record=False), command(*example, "--no-record")
    yield "record", launch, command(*example, "-g", "none")
    for name in sorted(registry.generators()):
        yield f"generator {name}", lambda name=name: launch(generators=[name]), command(*example, "-g", name)
    yield (
        "save",
        lambda: launch().save(fresh(".tstrace")),
        command(*example, "-g", "none", "-o", lambda: fresh(".tstrace")),
    )
    yield "open and report", lambda: tracestudio.open(stored).launches[0].metrics, command("report", stored)
    yield "diff", None, command("diff", stored, stored)
    for name in sorted(registry.exporters()):
        yield (
            f"export {name}",
            lambda name=name: run.export(name, fresh()),
            command("export", stored, "--to", name, "-o", fresh),
        )
    for name in ("macsim", "macsim-nvbit"):
        run.export(name, folder := fresh())
        config = f"{folder}/kernel_config.txt"
        yield (
            f"import {name}",
            lambda config=config: list(tracestudio.open(config).launches[0].chunks),
            command("report", config),
        )
    for view in ("timeline", "divergence", "memory"):
        yield (
            f"picture of {view}",
            None,
            command("export", stored, "--to", "png", "--view", view, "-o", lambda: fresh(".png")),
        )


def seconds(work):
    if work is None:
        return ""
    work()
    start = time.perf_counter()
    work()
    return f"{time.perf_counter() - start:.3f}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        print("| Seconds | API | API, × 10 | Command | Command, × 10 |\n|---|--:|--:|--:|--:|")
        for (name, *small), (_, *large) in zip(*map(features, SIZES), strict=True):
            cells = [seconds(work) for pair in zip(small, large, strict=True) for work in pair]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
