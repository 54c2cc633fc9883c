import functools
import re
from pathlib import Path

import numpy as np
import pytest
import traces
from cases import cases

import tracestudio

SOURCE = Path(__file__).with_name("patterns.cu")
KINDS = "race", "barrier", "uninitialized"


def marked_lines():
    """By kernel: the kind of its bug, and the lines at fault."""
    kernels, name = {}, ""
    for number, line in enumerate(SOURCE.read_text().splitlines(), 1):
        name = match[1] if (match := re.match(r"KERNEL\((\w+)", line)) else name
        if (kind := line.rpartition("// ")[2]) in KINDS:
            kernels.setdefault(name, (kind, set()))[1].add(number)
    return kernels


@functools.cache
def module():
    uses = "".join(f"template __global__ void {name}<{bug}>(int *);" for name in marked_lines() for bug in (0, 1))
    return tracestudio.load(SOURCE, text=SOURCE.read_text() + uses)


def findings(run):
    assert not run.results["checks"].error
    return run.findings


def launch(kernel):
    return module().launch(kernel, 3, 64, [np.zeros(4096, np.int32)], generators=["checks"])


@pytest.mark.parametrize("name", marked_lines())
def test_a_bug_is_found_and_its_correct_twin_is_quiet(name):
    kind, lines = marked_lines()[name]
    assert findings(launch(f"{name}<0>")) == []
    (found,) = findings(launch(f"{name}<1>"))
    named = {found.line, *map(int, re.findall(r"on line (\d+)", found.message))}
    assert (found.kind, found.severity, named) == (kind, "error", lines)


def test_an_input_races_only_if_it_is_also_the_output():
    source, target = np.zeros((2, 256), np.int32)
    assert findings(module().launch("shift", 3, 64, [source, target], generators=["checks"])) == []
    (found,) = findings(module().launch("shift", 3, 64, [source, source], generators=["checks"]))
    assert found.kind == "race"


def test_stores_of_the_same_value_are_a_warning():
    (found,) = findings(launch("same_value"))
    assert (found.kind, found.severity) == ("race", "warning") and "same value" in found.message


@pytest.mark.parametrize("case", [each for each in cases("faults/*") if each.spec["fault"]["kind"] in KINDS], ids=str)
def test_planted_bugs(case):
    want, (found,) = case.spec["fault"], findings(case.run(generators=["checks"])[0])
    assert (found.kind, found.space) == (want["kind"], want["space"]) and found.line in np.atleast_1d(want["line"])
    assert list(found.thread) == want.get("thread", list(found.thread))


@pytest.mark.parametrize(
    "case",
    cases("faults/clean_*", "kernels/*_scan", "kernels/spin_lock", "kernels/early_return", "tensor/cluster"),
    ids=str,
)
def test_correct_kernels_are_quiet(case):
    assert not any(findings(run) for run in case.run(generators=["checks"]))


def test_a_race_is_found_across_chunks_and_a_grown_shadow_memory():
    body = """mad.lo.u32 %r3, %r2, 32, %r1; rem.u32 %r4, %r3, 1600000; mad.wide.u32 %rd2, %r4, 4, %rd1;
        ld.global.u32 %r5, [%rd2]; st.global.u32 [%rd2], %r3;"""
    assert findings(traces.launch(body, 50_000, words=1_600_000, generators=["checks"])) == []
    (found,) = findings(traces.launch(body, 50_001, words=1_600_000, generators=["checks"]))
    assert found.block == (50_000, 0, 0) and "of block (0, 0, 0)" in found.message
    (found,) = findings(traces.launch(body, 50_001, words=1_600_000, generators={"checks": {"memory_mb": 16}}))
    assert found.kind == "unchecked"
