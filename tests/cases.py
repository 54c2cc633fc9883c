"""Run the cases of `corpus/`, whose expected results come from an H100."""

import functools
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import tracestudio

CORPUS = Path(__file__).parent / "corpus"
BENCHMARK_KERNELS = Path(__file__).parents[1] / "benchmarks" / "kernels"


@functools.lru_cache(maxsize=2)
def _arrays(path):
    return dict(np.load(path)) if path.exists() else {}


@functools.lru_cache(maxsize=2)
def _shared_module(path):
    return tracestudio.load(path)


def _bits(array):
    return array.view(f"u{array.itemsize}")


def _agrees(got, want, rule):
    mode = rule.get("compare", "exact")
    if mode == "sorted":
        return np.sort(_bits(got)) == np.sort(_bits(want))
    same = _bits(got) == _bits(want)
    if mode != "exact":
        same |= np.isnan(got) & np.isnan(want)
    if mode == "close":
        same |= np.isclose(got, want, rule["rtol"], 0)
    return same


@dataclass
class Case:
    path: Path
    spec: dict
    fresh: bool = False  # load the module anew, for addresses and tiers that owe nothing to earlier cases

    def __str__(self):
        return f"{self.path.parent.name}/{self.spec['name']}"

    def run(self, **options):
        """Launch the case's kernels, assert the H100's results, and return the runs."""
        spec, arrays = self.spec, _arrays(self.path.with_suffix(".npz"))
        buffers = {
            name: arrays[each["npz"]].copy() if "npz" in each else np.zeros(each["zeros"], each["dtype"])
            for name, each in spec.get("buffers", {}).items()
        }
        module = _shared_module(self.path.parent / spec["ptx"])
        if module.globals or self.fresh:
            module = tracestudio.load(self.path.parent / spec["ptx"])
        for name, each in spec.get("globals", {}).items():
            value = np.frombuffer(arrays[each["npz"]].tobytes(), np.uint8)
            module.globals[name][: value.size] = value

        def argument(each):
            if "dtype" in each:
                return np.dtype(each["dtype"]).type(each["value"])
            return buffers[each["buffer"]] if "buffer" in each else bytes.fromhex(each["bytes"])

        runs = [
            module.launch(
                each["kernel"],
                each["grid"],
                each["block"],
                [argument(a) for a in each["args"]],
                each.get("shared_bytes", 0),
                **options,
            )
            for each in spec["launches"]
        ]
        for name, rule in spec.get("expect", {}).items():
            got, want = buffers[name].reshape(-1), arrays[rule["npz"]].reshape(-1)
            wrong = np.flatnonzero(~_agrees(got, want, rule))
            assert not wrong.size, f"{self}: {name}[{wrong[0]}] is {got[wrong[0]]!r}, not {want[wrong[0]]!r}"
        if "stdout" in spec:
            assert sorted("".join(run.stdout for run in runs).splitlines()) == sorted(spec["stdout"])
        return runs


def cases(*patterns):
    """The cases of the files that match, such as "isa/*" or "kernels/bfs"."""
    files = [path for pattern in patterns for path in sorted(CORPUS.glob(f"{pattern}.json"))]
    return [Case(path, spec) for path in files for spec in json.loads(path.read_text())["cases"]]
