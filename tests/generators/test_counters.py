import pytest
from cases import cases


@pytest.mark.parametrize("case", cases("counters/*"), ids=str)
def test_counters_equal_nsight_compute(case):
    (run,) = case.run(generators=["memory"])
    assert {key: run.metrics[key] for key in case.spec["counters"]} == case.spec["counters"]
