import pytest
import traces

import tracestudio
from tracestudio.io.ocelot_config import read_ocelot_config
from tracestudio.plugins.analysis import Analysis

CONFIG = """{
    ocelot: "ocelot", version: "1.0.65",  # labels
    trace: {
        x86Trace: True, TRACE_PATH: "out # 1",
        "raceDetector": { enabled: true, ignoreIrrelevantWrites: true, },
        cacheSimulator: { enabled: true, lineSize: 32 },
        temporalSIMT: { enabled: true }, simdWidth: 8,
        branch: False,
    },
    executive: { devices: [ emulated, ], reconvergenceMechanism: "tf-stack", warpSize: -1 },
}"""


def read(tmp_path, text, **environment):
    (path := tmp_path / "configure.ocelot").write_bytes(text.encode())
    return read_ocelot_config(path, environment)


@pytest.mark.parametrize(
    "text", [CONFIG, "\ufeff" + CONFIG.replace("\n", "\r\n"), CONFIG.replace("x86Trace", "X86TRACE")]
)
def test_keys_become_generators_a_device_field_and_an_export(text, tmp_path):
    config = read(tmp_path, text, TRACE_NAME="T")
    assert set(config.generators) == {"checks", "cache", "activity"}
    assert config.generators["activity"] == {"simd_width": 8}
    assert (config.generators["cache"]["line_bytes"], config.generators["cache"]["l1_bytes"]) == (32, 8192)
    assert config.device_fields == {"reconvergence": "frontier"}
    assert (config.macsim_folder, config.macsim_settings) == (tmp_path / "out # 1", {"name": "T"})
    assert config.notes[0].endswith("trace.raceDetector.ignoreIrrelevantWrites, executive.devices, executive.warpSize")


def test_the_environment_comes_before_the_file(tmp_path):
    assert str(read(tmp_path, CONFIG, TRACE_PATH="elsewhere").macsim_folder) == "elsewhere"


def test_every_generator_of_ocelot_has_one_here(tmp_path):
    keys = """activityFactor branch parallelism instruction memory sharedComputation cacheSimulator loadBalance
        basicBlockCount convergence warpSynchronous performanceBound controlFlowVisualizer temporalSIMT raceDetector
        kernelTimer""".split()  # noqa: SIM905
    config = read(tmp_path, "{trace: {" + "".join(f"{key}: true," for key in keys) + "}}")
    assert not config.notes and len(Analysis(config.generators).generators) >= 11


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{trace: {\nbranch: true\nmemory: true}}", ":3: unexpected 'memory'"),
        ("{a: 1,\na: 2}", ":2: the key a is given twice"),
        ("{trace: {branch: maybe}}", "trace.branch must be true or false"),
        ("{a: 'b'}", "unexpected"),
        ("{a: {", "end of the file"),
        ("", "end of the file"),
        ("[" * 100_000, "end of the file"),
    ],
    ids=range(7),
)
def test_mistakes_are_named(text, cause, tmp_path):
    with pytest.raises(tracestudio.Error, match=cause):
        read(tmp_path, text)


def test_ocelots_lists_choose_launches_and_set_occupancy(tmp_path):
    trace = tracestudio.Trace([traces.launch("", block=1024) for _ in range(3)])
    (tmp_path / "some").write_text("kernel launches\r\n\r\nk 2\r\n")
    (tmp_path / "info").write_text("k 64 0\n")
    trace.export(
        "macsim", tmp_path / "out", selection=str(tmp_path / "some"), kernel_info=str(tmp_path / "info"), name="T"
    )
    assert (tmp_path / "out/kernel_config.txt").read_text().split()[3:] == ["./k_0/T.txt", "./k_1/T.txt"]
    assert (tmp_path / "out/k_0/T.txt").read_text().split()[2] == "1"  # 1,024 threads of 64 registers fill an SM
