import csv
import dataclasses
import json

import pytest
import traces

from tracestudio.cli.main import main

BODY = "mad.wide.u32 %rd2, %r1, 4, %rd1; setp.lt.u32 %p1, %r1, 34; @%p1 st.global.u32 [%rd2], %r1;"


@pytest.fixture
def run():
    return traces.launch(BODY, 2, 64, generators=["memory"])


def table(run, name, folder):
    run.export("csv", folder / "k.csv", table=name)
    with (folder / "k.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def test_events_have_a_row_for_each_warp_instruction(run, tmp_path):
    rows = table(run, "events", tmp_path)
    assert [int(row["position"]) for row in rows] == list(range(4 * 7))
    store = rows[7 + 5]
    assert (store["warp"], store["opcode"], store["guard_mask"], store["bytes"]) == ("1", "st.global.u32", "0x3", "4")
    assert int(store["address"], 16) == run.regions[0].address + 128 and rows[0]["address"] == ""


def test_accesses_have_each_lanes_address(run, tmp_path):
    row = table(run, "accesses", tmp_path)[3]
    assert (row["block"], int(row["lane1"], 16), row["lane2"]) == ("1", run.regions[0].address + 132, "")


@pytest.mark.parametrize("name", ["events", "metrics", "instructions"])
def test_names_stay_text_in_a_spreadsheet(run, name, tmp_path):
    run.code = dataclasses.replace(run.code, kernel='=cmd("a,b")')
    assert table(run, name, tmp_path)[0]["kernel"] == '\'=cmd("a,b")'


@pytest.mark.parametrize(("most", "slices"), [(100, 8), (5, 4), (2, 2), (1, 1)])
def test_perfetto_slices_cover_every_instruction_at_each_detail(run, most, slices, tmp_path):
    run.export("perfetto", tmp_path / "k.json", slices=most)
    launch, *events = [
        each for each in json.loads((tmp_path / "k.json").read_text())["traceEvents"] if each["ph"] == "X"
    ]
    assert (launch["name"], launch["dur"], len(events)) == ("k", 0.028, slices)
    assert sum(each["dur"] for each in events) == pytest.approx(0.028)


def test_report_and_export_commands(run, tmp_path, capsys):
    run.save(path := tmp_path / "k.tstrace")
    assert main(["report", str(path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["launches"][0]["metrics"]["global_store_sectors"] == 2 * (4 + 1)
    assert main(["report", str(path), "-g", "checks"]) == 0
    assert "race" in (text := capsys.readouterr().out) and "28 warp instructions" in text
    export = ["export", str(path), "--to", "macsim-nvbit", "-o", str(tmp_path / "out")]
    assert [main(export), main(export), main([*export, "--overwrite"])] == [0, 1, 0]
    assert main(["export", str(path), "--to", "csv", "-o", str(path)]) == 1
    assert main(["report", str(path), "--launch", "1"]) == 1 and "no launch 1" in capsys.readouterr().err
