"""Every cache survives damage, and a folder that cannot be written to."""

import shutil
import subprocess

import pytest

import tracestudio
from tracestudio.cuda import toolkit
from tracestudio.cuda.building import build
from tracestudio.jit import compiled, listener


def triple(value):
    return 3 * value


def through_numba(folder):
    return compiled(triple)(14)


def through_nvrtc(folder):
    text = "__device__ unsigned char answer = 42; __global__ void k() { answer++; }"
    return tracestudio.load(folder / "k.cu", text=text).globals["answer"][0]


def through_nvcc(folder):
    if not toolkit.find_nvcc() or not shutil.which("g++"):
        pytest.skip("building programs needs nvcc and g++")
    if not (source := folder / "app.c").exists():
        source.write_text("int main(void) { return 42; }")
    return subprocess.run([build([source])], check=False).returncode


@pytest.mark.parametrize("answer", [through_numba, through_nvrtc, through_nvcc])
def test_a_cache_is_used_and_rebuilt_and_can_be_done_without(answer, tmp_path, monkeypatch):
    def stamps():
        return {file: file.stat().st_mtime_ns for file in (tmp_path / "cache").glob("*/**/*") if file.is_file()}

    monkeypatch.setenv("TRACESTUDIO_CACHE", str(tmp_path / "cache"))
    assert answer(tmp_path) == 42
    written = stamps()
    assert answer(tmp_path) == 42
    assert stamps() == written != {}

    damaged = {file: file.read_bytes()[:40].ljust(file.stat().st_size, b"\0") for file in written}
    for file, content in damaged.items():
        if file.name != ".record":  # so that a build must notice the damage to what it made
            file.write_bytes(content)
    assert answer(tmp_path) == 42
    assert not [file for file, content in damaged.items() if file.read_bytes() == content]

    monkeypatch.setenv("TRACESTUDIO_CACHE", str(file / "beneath a file"))
    assert answer(tmp_path) == 42


def test_only_a_first_compilation_is_announced(tmp_path, monkeypatch):
    monkeypatch.setenv("TRACESTUDIO_CACHE", str(tmp_path))
    heard = []
    with listener.set(lambda activity, fraction: heard.append(activity)):
        assert [through_numba(tmp_path), through_numba(tmp_path)] == [42, 42]
    assert heard == ["Compiling the generators for this computer, once"]
