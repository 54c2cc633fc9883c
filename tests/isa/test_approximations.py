import os
from pathlib import Path

import numpy as np
import pytest
import sweeps

import tracestudio

RECORDED = np.load(Path(__file__).parents[1] / "corpus" / "approximations.npz")
# From 2^-9 to 16, which reaches every row of every table, and a stride through the rest.
SAMPLE = np.union1d(np.arange(118 * 8, 131 * 8), np.arange(0, sweeps.STRETCHES, 89))


@pytest.mark.parametrize("mnemonic", sweeps.MNEMONICS)
def test_results_equal_the_gpus(mnemonic):
    stretches = (np.arange(sweeps.STRETCHES) if os.environ.get("TRACESTUDIO_EVERY_INPUT") else SAMPLE).astype("u4")
    sums = np.zeros_like(stretches)
    module = tracestudio.load("sweep.ptx", text=sweeps.kernel(mnemonic))
    module.launch("sweep", len(stretches), sweeps.THREADS, [stretches, sums], record=False)
    assert stretches[sums != RECORDED[mnemonic][stretches]].tolist() == []
