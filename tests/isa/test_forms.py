"""Every form that ptxas accepts for sm_90, or a sample where there are thousands, against a GPU's exact results."""

from collections import defaultdict

import forms
import pytest
from cases import CORPUS

import tracestudio

BATCH = 60


def _batches():
    by_opcode = defaultdict(dict)
    for line in (CORPUS / "forms.txt").read_text().splitlines():
        digest, _, form = line.partition(" ")
        group = "reserved" if "%reserved" in form else form.partition(".")[0] or "sequence"
        by_opcode[group][form] = digest
    return by_opcode


RECORDED = _batches()


@pytest.mark.parametrize("opcode", RECORDED)
def test_results_equal_the_gpus(opcode, tmp_path):
    listed, wrong = list(RECORDED[opcode]), []
    for start in range(0, len(listed), BATCH):
        batch = listed[start : start + BATCH]
        text, arrays = forms.kernel(batch)
        (tmp_path / "forms.ptx").write_text(text)
        tracestudio.load(tmp_path / "forms.ptx").launch("apply", 1, forms.THREADS, arrays, record=False)
        results = zip(batch, forms.by_form(batch, arrays[1]), strict=True)
        wrong += [form for form, result in results if forms.digest(result) != RECORDED[opcode][form]]
    assert not wrong
