import pytest
from cases import CORPUS, cases

FILES = [f"{suite}/{path.stem}" for suite in ("isa", "tensor") for path in sorted((CORPUS / suite).glob("*.json"))]


@pytest.mark.parametrize("file", FILES)
def test_results_equal_the_h100s(file):
    found = cases(file)
    assert found
    for case in found:
        case.run(record=False)
