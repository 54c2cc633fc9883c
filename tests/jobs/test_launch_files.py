import dataclasses
from pathlib import Path

import pytest

import tracestudio
from tracestudio.io.launch_file import Compiler, KernelLaunch, LaunchFile, Program, read_launch_file, write_launch_file
from tracestudio.io.launch_values import Buffer, Bytes, Null, Pointer, Scalar, Struct, parse_value


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("5", Scalar(5)),
        ("-2.5f", Scalar(-2.5)),
        ("0xff", Scalar(255)),
        ("NULL", Null()),
        ("u8:7", Scalar(7, "uint8")),
        ("int32[32]", Buffer("int32", (32,))),
        ("float[4x8] = random(3, -1, 1)", Buffer("float32", (4, 8), "random", seed=3, low=-1, high=1)),
        ("unsigned int[0x10]=range(1)", Buffer("uint32", (16,), "range", start=1)),
        ("f64[2]=1.5", Buffer("float64", (2,), "constant", value=1.5)),
        ("int8[]=1,2", Buffer("int8", (), "values", values=(1, 2))),
        ("half[]=raw.bin", Buffer("float16", (), "file", path=Path("raw.bin"))),
        ("my data.npy", Buffer(contents="file", path=Path("my data.npy"))),
        ("{1, int8[2,2], {@x+4}}", Struct((Scalar(1), Buffer("int8", (2, 2)), Struct((Pointer("x", 4),))))),
    ],
)
def test_short_text(text, value):
    assert parse_value(text) == value


def test_everything_survives_saving(tmp_path):
    arguments = [Scalar(2**64 - 1, "uint64"), Null(), Bytes(b"\0\xff"), Struct((Scalar(0.5), Pointer("x", 8)))]
    kernels = LaunchFile(
        tmp_path / "sources" / "k.cu",
        [KernelLaunch("k<1>", (4, 2, 1), (8, 1, 2), 64, arguments, (2, 1, 1), 3), KernelLaunch("other")],
        compiler=Compiler([tmp_path / "include"], ["N=${not a parameter}"], ["-std=c++20"], True),
        buffers={"x": Buffer("int32", (2, 3), "file", path=tmp_path / "x.bin", address=1 << 40)},
        variables={"ns::table": Buffer("float32", (), "values", values=(1.0, 2.0))},
        device="a100",
        device_fields={"sm_count": 3},
        generators={"memory": {}, "activity": {"simd_width": 8}},
        record=False,
        keep_going=True,
    )
    program = LaunchFile(
        tmp_path / "app", program=Program(["a b", "${HOME}"], tmp_path, {"A": "1"}, [tmp_path / "b.cu"])
    )
    for launch_file in (kernels, program):
        write_launch_file(launch_file, tmp_path / "k.toml")
        assert read_launch_file(tmp_path / "k.toml") == launch_file
        assert str(tmp_path) not in (tmp_path / "k.toml").read_text()


def test_parameters_are_computed_and_survive_an_edit(tmp_path):
    path = tmp_path / "k.toml"
    path.write_text(
        '# mine\nsource = "k.cu"\ngrid = "${ceil(n / 32)}"\narguments = ["int32[${2 * n}]"]\nparameters.n = 33'
    )
    write_launch_file(loaded := read_launch_file(path), path)
    assert path.read_text().startswith("# mine")
    write_launch_file(dataclasses.replace(loaded, device="v100"), path)
    larger = read_launch_file(path, {"n": 100})
    assert (larger.device, larger.launches) == (
        "v100",
        [KernelLaunch(grid=(4, 1, 1), arguments=[Buffer("int32", (200,))])],
    )


def test_a_file_as_typed_on_windows(tmp_path):
    (tmp_path / "k.toml").write_bytes("\ufeffSource = 'src\\é.cu'\r\nGRID = '4 x 2'\r\nshared-bytes = 8\r\n".encode())
    expected = LaunchFile(tmp_path / "src" / "é.cu", [KernelLaunch(grid=(4, 2, 1), shared_bytes=8)])
    assert read_launch_file(tmp_path / "k.toml") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("grid = [", "not valid TOML"),
        ("format = 2", "has format 2"),
        ("gird = 4", "no key 'gird'"),
        ("grid = 1\nGrid = 2", "has grid twice"),
        ("grid = [1, 0]", "at least 1"),
        ("block = [1, 1, 1, 1]", "one to three"),
        ('arguments = [1, {type = "real", length = 4}]', "argument 2: 'real' is not a type"),
        ('arguments = [{length = 4, contents = "zeros", seed = 1}]', "seed has no meaning"),
        ('arguments = ["' + "{" * 99 + "}" * 99 + '"]', "nested more than"),
        ("grid = \"${__import__('os')}\"", "may hold only numbers"),
        ('grid = "${1 / 0}"', "division by zero"),
        ('kernel = "k"\n[program]', "only one of these"),
        ("launches = []", "no launch"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    (tmp_path / "k.toml").write_text(f'source = "k.cu"\n{text}')
    with pytest.raises(tracestudio.SourceError, match=f"k.toml.*{message}"):
        read_launch_file(tmp_path / "k.toml")
