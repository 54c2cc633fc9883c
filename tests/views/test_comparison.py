import json

import numpy as np
from traces import benchmark, kernel, launch

from tracestudio.api.comparison import compare
from tracestudio.cli.main import main
from tracestudio.trace.sampling import select_runs
from tracestudio.trace.store import ChunkStore

GATHER = """
    mad.lo.u32 %r3, %r2, 32, %r1; mad.wide.u32 %rd2, %r3, 4, %rd1; ld.global.u32 %r4, [%rd2];
    mad.wide.u32 %rd3, %r4, 4, %rd1;
    ld.global.u32 %r5, [%rd3];"""


def gather(changed=None):
    data = np.zeros(128, np.uint32)
    if changed is not None:
        data[changed] = 100
    return kernel(GATHER).launch("k", 4, 32, [data], generators=["memory"])


def test_equal_launches_do_not_differ_wherever_their_chunks_end():
    old, new = benchmark("reduce"), benchmark("reduce")
    (chunk,) = new.chunks
    early = np.arange(len(chunk.runs)) < 100
    middle = int(chunk.runs["length"][early].sum())
    new.chunks = ChunkStore([select_runs(chunk, early, 0), select_runs(chunk, ~early, middle)])
    assert not compare(old, new).differs


def test_one_changed_index_is_found_with_its_lane_and_line():
    found = compare(gather(), gather(changed=2 * 32 + 7))
    assert (found.first.position, found.first.current.warp) == (2 * 9 + 7, 2)
    assert found.first.cause == "lane 7 accesses data + 400, and accessed data + 0"
    assert found.metrics["global_load_sectors"][1:3] == (4 * 4 + 4, 4 * 4 + 5)
    (row,) = found.lines["Excess sectors"]
    assert (row.text, row.change.difference) == ("ld.global.u32 %r5, [%rd3];", 1)


def test_an_inserted_line_does_not_count_the_lines_under_it_as_changed():
    found = compare(
        launch("mov.u32 %r3, 1;\nmov.u32 %r4, 2;"), launch("mov.u32 %r3, 1;\nnot.b32 %r3, %r3;\nmov.u32 %r4, 2;")
    )
    assert [(row.baseline_line, row.text) for row in found.lines["Executions"]] == [(None, "not.b32 %r3, %r3;")]
    assert found.first.position == 4


def test_a_longer_launch_differs_where_the_baseline_ends():
    first = compare(launch("", grid=2), launch("", grid=3)).first
    assert (first.position, first.baseline, first.current.warp) == (8, None, 2)


def test_the_diff_command(tmp_path, capsys):
    old, new = str(tmp_path / "old.tstrace"), str(tmp_path / "new.tstrace")
    gather().save(old)
    gather(changed=71).save(new)
    assert main(["diff", old, old, "--exit-code"]) == 0
    assert capsys.readouterr().out == "No differences in 1 launch.\n"
    assert main(["diff", old, new, "--exit-code"]) == 3
    assert "in warp 0 of block (2, 0, 0): lane 7 accesses" in capsys.readouterr().out
    assert main(["diff", old, new, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["launches"][0]["first_difference"]["position"] == 25
    assert main(["diff", old, new, "--launch", "4"]) == 1
    assert "has no launch 4" in capsys.readouterr().err
