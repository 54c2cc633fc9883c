import pytest

from tracestudio.cuda.demangle import signature


@pytest.mark.parametrize(
    ("symbol", "name", "types"),
    [
        ("_Z5scaleIfLi4EEvPT_i", "scale<float, 4>", ("float*", "int")),
        ("_ZN2ns1kEv", "ns::k", ()),
        ("_ZN12_GLOBAL__N_11kEPKf", "k", ("float const*",)),
        ("_Z1kPFiifE4PairIifE", "k", ("int (*)(int, float)", "Pair<int, float>")),
        ("_Z1kIjEvT_", "k<unsigned int>", ("unsigned int",)),
        ("_ZN2ns5tableE", "ns::table", None),
        ("plain", "plain", None),
        ("_Z99cut", "_Z99cut", None),
    ],
)
def test_signature(symbol, name, types):
    assert signature(symbol) == (name, types)
