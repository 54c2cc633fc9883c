"""Expressions mean what they do in C, both when printed and when compiled into a condition."""

import pytest
from debugging import Prompt, target

from tracestudio.debugger.probes import ALWAYS, condition_probe


@pytest.fixture(scope="module")
def stopped():
    prompt = Prompt(target("tour"))
    prompt("break 36 if i == 37", "run")
    yield prompt
    prompt.session.kill()


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("-7 / 2", "-3"),
        ("-7 % 2", "-1"),
        ("1 + 2 * 3 << 1", "14"),
        ("-1 < 1u", "false"),
        ("-1 < 1L", "true"),
        ("0xffffffff + 1", "0"),
        ("4294967295 + 1", "4294967296"),
        ("010 + 0b11 + 'a'", "108"),
        ("1 / 4.0f", "0.25"),
        ("0.1f + 0.2", "0.30000000149011613"),
        ("(unsigned char) 300", "44 ','"),
        ("(int) -2.9", "-2"),
        ("(int) 1e30", "2147483647"),
        ("-8 >> 1", "-4"),
        ("~0u >> 28", "15"),
        ("0 && 1 / 0", "false"),
        ("1 || *(int *) 0", "true"),
        ("i > 5 ? 1.5 : 2", "1.5"),
        ("isnan(0.0 / 0) + isinf(-1 / 0.0) + abs(-3) + max(i, 2)", "42"),
        ("sizeof(Particle) + sizeof p.cell", "44"),
        ("&p.cell[2] - &p.cell[0]", "2"),
        ("(&p)->charge", "-3"),
        ("*(p.cell + 1)", "38"),
        ("p.cell[0]@2", "{37, 38}"),
        ("(Phase) 4 == LIQUID", "true"),
        ("i%threadIdx.x", "0"),
        ("%tid.x + $laneid + blockDim.x * gridDim.x", "170"),
        ("&tile[1][0] == (float *) &tile[0][32]", "true"),
    ],
)
def test_value(stopped, expression, value):
    assert stopped.value(expression) == value


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("print " + "(" * 190 + "1" + ")" * 190, ("1", "too deeply")),
        ("print " + "1+" * 500 + "1", "at most"),
        ("print 09", "Invalid number"),
        ("print 99999999999999999999", "too large"),
        ("print p + 1", "not a number"),
        ("print 1.5 % 2", "integers"),
        ("print p.nothing", "no member"),
        ("print out[1000000]", "Cannot access"),
        ("print *out@-1", "positive"),
        ("print é", "Invalid character"),
        ("print/q i", "Undefined output format"),
        ("print $r999", "no register"),
        ("set var threadIdx.x = 1", "not an lvalue"),
        ("x/999999999x out", "At most"),
        ("break 36 if nothing > 1", 'No symbol "nothing"'),
        ("break 36 if i = 3", "write =="),
        ("break nowhere", "not defined"),
        ("break other.cu:3", "No source file"),
        ("break 999", "no code"),
        ("break *0xffff", "no code"),
        ("watch i + 1", "one place"),
        ("cuda block (0,1)", "outside"),
        ("cuda lane 32", "Invalid coordinates"),
        ("cuda colour 3", "Cannot read"),
        ("frame 7", "No frame"),
        ("delete 9", "No breakpoint"),
        ("next many", "Expected a number"),
        ("source nothing.txt", "nothing.txt"),
    ],
)
def test_refusal(stopped, line, words):
    answer = stopped(line)
    assert any(each in answer for each in ([words] if isinstance(words, str) else words))
    assert stopped.value("i") == "37"


@pytest.mark.parametrize(
    ("condition", "thread"),
    [
        ("i * 3 % 7 == 2 && i / 10 == 5", 52),
        ("p.cell[2] == 100 && p.charge < 0 && p.kind == 5", 98),
        ("tile[0][threadIdx.x % 32] == 34 && blockIdx.x == 0 && i > 20 && i < 27", 21),
        ("(unsigned char) (i * 37) == 1 || i == 120", 120),
        ("(int) (i * -0.25f) == -20 && phase == LIQUID", 81),
        ("i >= 100 ? i == 111 : out[i] < 0", 111),
        ("weights[i & 3] > 3 && i >> 5 == 2", 67),
    ],
)
def test_a_condition_is_compiled_and_stops_the_first_thread_that_meets_it(condition, thread):
    prompt = Prompt(target("tour"))
    assert "Error" not in prompt(f"break 36 if {condition}", "run")
    assert prompt.value("i") == str(thread)
    assert condition_probe(prompt.session.stopped.symbols, prompt.session.stack[0].pc, (condition,)) != ALWAYS
    prompt("kill")


def test_a_condition_that_cannot_be_read_stops_and_leaves_no_fault():
    prompt = Prompt(target("tour"))
    assert "Cannot access memory" in prompt("break 36 if out[i] > 1e9", "run")
    assert prompt("delete", "continue").endswith("[Program exited normally]\n")
