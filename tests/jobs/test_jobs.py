import numpy as np
import pytest

import tracestudio
from tracestudio.api.buffers import make_array
from tracestudio.api.examples import FOLDER, NAMES, find_example
from tracestudio.api.jobs import run_job
from tracestudio.io.launch_file import KernelLaunch, LaunchFile
from tracestudio.io.launch_values import Buffer, parse_value

SOURCE = """
struct __align__(16) Step { char tag; const int* from; float factor; };
__constant__ float weights[4];
__device__ int launches = 10;
__global__ void apply(float* out, Step step) {
  out[threadIdx.x] += step.from[threadIdx.x] * step.factor * weights[threadIdx.x] + step.tag;
  if (threadIdx.x == 0) launches++;
}
__global__ void follow(int** pointer, int* out) { *out = **pointer; }
"""


@pytest.fixture
def run(tmp_path):
    def write_and_run(text, **options):
        (tmp_path / "k.toml").write_text(f'source = "{FOLDER / "tests.cu"}"\n{text}')  # one path, for the PTX cache
        launch_file = tracestudio.read_launch_file(tmp_path / "k.toml")
        launch_file.source_text = SOURCE
        return tracestudio.run_job(launch_file, **options)

    return write_and_run


def example(name):
    outcome = tracestudio.run_job(find_example(name).read())
    return outcome, *outcome.buffers.values()


def test_structs_variables_and_repeats(run):
    outcome = run("""
        kernel = "apply"
        block = 4
        repeat = 2
        arguments = [{length = 4}, {struct = ["int8:1", "int32[4]=range(1)", 0.5]}]
        variables.weights = [2, 4, 6]""")
    assert outcome.buffers["out"].tolist() == [4, 10, 20, 2]
    assert outcome.variables["launches"].tolist() == [12]


def test_a_captured_buffer_lies_at_its_address(run):
    outcome = run("""
        kernel = "follow"
        arguments = ["uint64[1]=0x1000400004", "int32[1]"]
        buffers.captured = {type = "int32", values = [7, 8], address = 0x1000400000}""")
    assert outcome.buffers["out"][0] == 8


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ('[5, "null"]', "pointer: this int.* takes a buffer or null"),
        ('["@x", "null"]', "there is no buffer 'x'"),
        ('["null", "int8[4]=300"]', "out: int8 holds whole numbers from -128 to 127"),
        ('["null", "int8[200]=range"]', "not 199"),
        ('["null", "int32[99999999999999]"]', "the device has"),
        ('["null", "absent.npy"]', "there is no file"),
        ('["null", {path = "k.toml", type = "int8", length = 1}]', "holds .* elements of int8, not 1"),
    ],
)
def test_wrong_values_are_refused(run, arguments, message):
    with pytest.raises(tracestudio.Error, match=message):
        run(f'kernel = "follow"\narguments = {arguments}')


def test_a_cancel_keeps_the_launches_so_far(run):
    def cancel_half_way(activity, fraction):
        if fraction and fraction >= 0.5:
            raise tracestudio.Cancelled

    outcome = run('kernel = "apply"\nrepeat = 4\narguments = ["[1]", "{i8:0, i32[1], 0.0}"]', progress=cancel_half_way)
    assert outcome.cancelled and not outcome.trace.complete and len(outcome.trace.launches) == 2


def test_contents():
    def made(text):
        return make_array(parse_value(text), "", 1 << 30)

    assert made("int64[3]=range(9007199254740993, -2)").tolist() == [2**53 + 1, 2**53 - 1, 2**53 - 3]
    assert made("bfloat16[]=1,-2,1.00390625,1.01171875").tolist() == [0x3F80, 0xC000, 0x3F80, 0x3F82]  # ties to even
    assert set(made("int8[999]=random(0, -2, 2)").tolist()) == {-2, -1, 0, 1}
    assert made("float16[99999]=random").max() < 1
    assert (made("f32[9]=random(1)") == made("f32[9]=random(1)")).all()
    assert (made("f32[9]=random(1)") != made("f32[9]=random(2)")).all()


def test_npy_files_arrive_as_the_kernel_reads_them(tmp_path):
    np.save(path := tmp_path / "x.npy", np.asfortranarray(np.arange(6, dtype=">i4").reshape(2, 3)))
    assert make_array(Buffer(contents="file", path=path), "", 999).tobytes() == np.arange(6, dtype="<i4").tobytes()
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(tracestudio.Error, match=r"is not a \.npy file"):
        make_array(Buffer(contents="file", path=path), "", 999)


def test_every_example_is_listed():
    assert sorted(NAMES) == sorted(path.stem for path in FOLDER.glob("*.toml"))


def test_vector_add_matmul_and_histogram():
    _, a, b, total = example("vector_add")
    assert (total == a + b).all()
    _, a, b, product = example("matmul")
    assert np.allclose(product, a @ b)
    _, data, counts = example("histogram")
    assert (counts == np.bincount(data // 4)).all()


@pytest.mark.parametrize("name", ["transpose", "transpose_tiled", "transpose_padded"])
def test_transposes(name):
    _, matrix, turned = example(name)
    assert (turned == matrix.T).all()


@pytest.mark.parametrize("name", ["reduce_interleaved", "reduce_sequential", "reduce_shuffle"])
def test_reductions(name):
    _, numbers, sums = example(name)
    assert (sums == numbers.reshape(-1, 256).sum(axis=1)).all()


def test_mandelbrot():
    _, image = example("mandelbrot")
    assert (image[128, 197], image[0, 0]) == (200, 1)  # the origin never escapes, and -2-1.3i at once


def test_bfs_reaches_every_node_that_can_be_reached():
    _, edges, degree, distance = example("bfs")
    expected, queue = {0: 0}, [0]
    for node in queue:
        for neighbour in set(edges[node, : degree[node]].tolist()) - expected.keys():
            expected[neighbour] = expected[node] + 1
            queue.append(neighbour)
    assert distance.tolist() == [expected.get(node, -1) for node in range(len(distance))]


def test_the_examples_with_output_and_bugs():
    assert "Odd thread 3 of block 1 has the square root 1.732\n" in example("printf")[0].stdout
    fault = example("out_of_bounds")[0].fault
    assert (fault.kind, fault.line, fault.block, fault.thread) == ("out-of-bounds", 5, (3, 0, 0), (231, 0, 0))


def test_a_structs_numbers_take_the_types_of_its_fields(tmp_path):
    (source := tmp_path / "k.cu").write_text(
        "typedef struct { float a, *p, b; // c\n unsigned char c; double d; } S;\n"
        "struct Opaque { float x; __device__ float get() { return x; } };\n"
        "__global__ void k(double *out, S s, float2 v, Opaque o) { *out = s.a + s.b + s.c + s.d + v.y + o.get(); }"
    )

    def run(opaque):
        values = [parse_value(each) for each in ("[1]", "{1, null, 20, 200, 3000}", "{0, 40000}", opaque)]
        return run_job(LaunchFile(source, [KernelLaunch(arguments=values)])).buffers["out"][0]

    assert run("{0.5}") == 43221.5
    with pytest.raises(tracestudio.Error, match="float32:5"):
        run("{5}")
