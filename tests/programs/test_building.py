"""Building programs, and reading the executables that others have built."""

import struct
import subprocess
import sys

import lz4.block
import pytest
import zstandard

from tracestudio.api.devices import find_device
from tracestudio.api.programs import is_program
from tracestudio.cuda import executables, fatbin, nvcc, toolkit
from tracestudio.cuda.building import BuildError, build
from tracestudio.cuda.runtime import forwarder
from tracestudio.errors import Error

PTX = b".version 8.0\n.target sm_80\n"


def container(*entries):
    body = b"".join(entries)
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body


def entry(payload, kind=1, architecture=80, flags=0):
    padded, packed = payload.ljust(len(payload) // 8 * 8 + 8, b"\0"), len(payload) * bool(flags)
    fields = kind, 0x101, 64, len(padded), packed, 0, 0, 8, architecture, 0, 0, flags, 0, len(PTX) * bool(flags)
    return struct.pack("<HHIQIIHHIIIQQQ", *fields) + padded


def extract(tmp_path, data):
    (tmp_path / "k.fatbin").write_bytes(data)
    return [each.text for each in fatbin.extract(tmp_path / "k.fatbin")]


@pytest.mark.parametrize(
    ("payload", "flags"),
    [(PTX, 0), (lz4.block.compress(PTX, store_size=False), 0x2000), (zstandard.compress(PTX), 0x8000)],
)
def test_the_newest_ptx_that_fits_is_unpacked(payload, flags, tmp_path):
    others = entry(b"old", architecture=50), entry(b"new", architecture=100), entry(b"cubin", kind=2, architecture=90)
    assert extract(tmp_path, container(*others, entry(payload, flags=flags))) == [PTX.decode()]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (container(entry(PTX))[:-9], "cut short"),
        (container(entry(PTX)[:-8]), "sizes do not fit"),
        (container(entry(PTX)) + b"rubbish and more rubbish", "no fatbin header"),
        (container(entry(b"\xff" * 20, flags=0x2000)), "cannot be unpacked"),
        (container(entry(b"\xff" * 20, flags=0x8000)), "cannot be unpacked"),
        (container(entry(b"cubin", kind=2)), "no PTX; rebuild"),
        (b"\x7fELF\2\1\1", "not a whole ELF"),
    ],
)
def test_a_damaged_fatbin_is_explained(data, cause, tmp_path):
    with pytest.raises(Error, match=cause):
        extract(tmp_path, data)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("int\r\nmain (int argc,\r\n char **argv)\r\n{}", True),
        ("auto main() -> int { }", True),
        ('// int main() {}\nchar *s = "main() {"; int domain() {}', False),
        ("__global__ void main() {}", False),
    ],
)
def test_a_source_with_a_main_is_a_program(text, expected, tmp_path):
    (tmp_path / "a.cu").write_bytes(text.encode())
    assert is_program(tmp_path / "a.cu") == expected


def test_an_old_source_builds_with_a_note_for_each_change(sources, run):
    outcome, printed = run(sources / "old.cu", arguments=["--rate=5"], flags=["-arch", "sm_13", "-lcuda", "-locelot"])
    assert printed == f"{100 * (0b1010 + 1) + 10} 5 1980000 1\n"
    wanted = ["-lcuda", "-locelot", "sm_13", "cutil.h", "__shfl"]
    wanted += ["cudaThreadSynchronize", "cudaDeviceProp", "texture references"] * (nvcc.toolkit().version >= 13)
    assert [sum(word in note for note in outcome.notes) for word in wanted] == [1] * len(wanted)


def test_options_are_adapted(sources):
    given = (
        "-gencode arch=compute_80,code=sm_80 -gencode=arch=compute_100,code=sm_100 -cudart static -Xlinker -lcuda -G"
    )
    words = nvcc.adapt(given.split(), 90, pytest.fail, machine_code=True)
    assert words[:5] == ["-Xlinker", "-lcuda", "-G", "-arch=sm_80", "-cudart=shared"]


def test_a_build_is_repeated_only_when_a_file_changes(sources, run, tmp_path, monkeypatch):
    monkeypatch.setenv("TRACESTUDIO_CACHE", str(tmp_path / "the cache"))
    header, source = tmp_path / "my value.h", tmp_path / "a program.c"
    header.write_text("#define VALUE 3\n")
    source.write_text('#include "my value.h"\nint main() { return VALUE; }\n')
    first = build([source]).stat()
    assert build([source]).stat().st_ino == first.st_ino
    header.write_text("#define VALUE 4\n")
    outcome, _ = run(source)
    assert outcome.status == 4 and "never called the CUDA runtime" in outcome.notes[0]
    header.write_text("#define VALUE nonsense\n")
    with pytest.raises(BuildError, match="nonsense"):
        build([source])


def test_a_missing_compiler_is_named(sources, tmp_path, monkeypatch):
    (tmp_path / "nvcc").symlink_to(toolkit.find_nvcc())
    (tmp_path / "a.c").write_text("int main() {}")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Error, match=r"g\+\+"):
        build([tmp_path / "a.c"])


def test_the_nvcc_command_and_executables_that_cannot_run(sources, run, tmp_path):
    def link(name, *words):
        subprocess.run([*words, "hello.o", "-o", name], cwd=tmp_path, check=True)
        return tmp_path / name

    ours = [sys.executable, "-m", "tracestudio", "nvcc"]
    hello = sources.parents[1] / "corpus/programs/hello.cu"
    subprocess.run([*ours, "-c", "-arch=sm_20", hello], cwd=tmp_path, check=True)
    assert run(link("shared", *ours, "-lcudart"))[1] == "Hello from main\nHello from kernel!\n"
    (tmp_path / "libcuda.so").write_bytes(forwarder.library(None))
    assert run(link("driver", *ours, "-L.", "-Xlinker", "--no-as-needed,-lcuda"))[0].launch_count == 1
    with pytest.raises(Error, match=r"static CUDA runtime.*-cudart shared"):
        run(link("static", toolkit.find_nvcc(), "-arch=sm_90"))
    (tmp_path / "shared").chmod(0o644)
    with pytest.raises(Error, match="chmod"):
        run(tmp_path / "shared")


def test_other_systems_get_a_refusal(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(Error, match="only on x86-64 Linux"):
        executables.require_support()


def test_an_old_program_can_ask_the_driver_for_free_memory(sources, run, tmp_path):
    (source := tmp_path / "old.cpp").write_text(
        "#include <cuda.h>\nint main() { size_t f, all; return cuInit(0) + cuMemGetInfo(&f, &all) + (all >> 30); }"
    )
    outcome, _ = run(source, flags=["-lcuda"], device=find_device("h100", {"memory_bytes": 7 << 30}))
    assert outcome.status == 7
