"""Programs print here what they print on a GPU."""

import struct
import subprocess
from pathlib import Path

import pytest

from tracestudio.cuda.runtime import calls, forwarder  # noqa: F401
from tracestudio.cuda.runtime.dispatch import CALLS
from tracestudio.cuda.runtime.properties import properties
from tracestudio.trace.device import Device

CORPUS, OWN = Path(__file__).parents[1] / "corpus/programs", Path(__file__).with_name("sources")
RECORDED = [*sorted(CORPUS.glob("*.cu")), OWN / "features.cu", OWN / "statuses.cu"]


@pytest.mark.parametrize("source", RECORDED, ids=lambda source: source.stem)
def test_output_is_that_of_the_gpu(source, sources, run):
    outcome, printed = run(source)
    dropped_by_a_gpu = "Hello from kernel!\n" * (source.stem == "hello")
    assert printed == source.with_suffix(".stdout").read_text() + dropped_by_a_gpu
    assert (outcome.status, outcome.error) == (0, None)


def test_device_code_links_across_files(sources, run):
    outcome, printed = run(sources / "linked_main.cu", sources / "linked_other.cu", flags=["-rdc=true"])
    assert printed == (sources / "linked.stdout").read_text()
    files = {Path(each.file).name for each in outcome.trace.launches[0].code.instructions}
    assert files >= {"linked_main.cu", "linked_other.cu"}


def test_a_cuda_11_program_binds_a_texture_reference(sources, run, tmp_path):
    (tmp_path / "libcudart.so").write_bytes(forwarder.library(11))
    subprocess.run(["gcc", sources / "cuda_11.c", "-L.", "-lcudart", "-o", "program"], cwd=tmp_path, check=True)
    assert run(tmp_path / "program")[1] == "version 11080, empty block 9, texel 30\n"


def test_host_and_kernel_share_a_managed_variable(scenes, run):
    assert run(scenes, arguments=["managed"])[1] == "started\n11 7\nfirst 1\n"


def test_a_forked_process_has_its_parents_kernels(scenes, run):
    assert run(scenes, arguments=["fork"])[1] == "started\nfirst 1\n"


def test_event_times_follow_the_rule(scenes, run):
    outcome, printed = run(scenes, arguments=["events"])
    idle, busy = map(float, printed.splitlines()[1].split())
    cycles = outcome.trace.launches[1].warp_instructions / 4  # each of the 4 warps has a scheduler
    assert idle == pytest.approx(0.001)
    assert busy == pytest.approx(0.001 + 0.002 + cycles / 1980e3, rel=1e-4)


def test_event_times_come_from_the_timing_model_when_it_is_on(scenes, run):
    outcome, printed = run(scenes, arguments=["events"], generators=["timing"])
    busy = float(printed.splitlines()[1].split()[1])
    assert busy == pytest.approx(0.001 + outcome.trace.launches[1].metrics["cycles"] / 1980e3, rel=1e-4)


def test_every_call_is_exported():
    assert {name for name in CALLS if not name.endswith("ArrayToArrayAsync")} <= set(forwarder.names())


# The size of cudaDeviceProp, and the offsets of multiProcessorCount and reservedSharedMemPerBlock, from the headers.
@pytest.mark.parametrize(
    ("version", "size", "count_at", "reserved_at"), [(11, 728, 388, 720), (12, 1032, 388, 720), (13, 1008, 384, 696)]
)
def test_properties_have_each_versions_layout(version, size, count_at, reserved_at):
    packed = properties(Device(sm_count=77, reserved_shared_bytes=1234), version)
    assert len(packed) == size
    assert struct.unpack_from("i", packed, count_at) == (77,)
    assert struct.unpack_from("Q", packed, reserved_at) == (1234,)
