import shutil
import subprocess

import numpy as np
import pytest
from cases import CORPUS

import tracestudio
from tracestudio import caching
from tracestudio.cuda import compiling, nvrtc
from tracestudio.cuda.toolkit import find_nvcc

pytestmark = pytest.mark.skipif(not nvrtc.find_library(), reason="NVRTC has no wheel for this platform")
needs_nvcc = pytest.mark.skipif(not (find_nvcc() and shutil.which("g++")), reason="needs nvcc and g++")
WITH_HOST_CODE = """#include <vector>
template <class T> __global__ void fill(T* out, T value) {
  out[threadIdx.x] = value;
}
int main() { std::vector<int> v(1); fill<<<1, 1>>>(v.data(), 1); cudaThreadSynchronize(); }
"""


@pytest.fixture(autouse=True)
def private_ptx_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(caching, "cache_folder", lambda: tmp_path / "cache")


@pytest.fixture
def load(tmp_path):
    def write_and_load(source, **options):
        (tmp_path / "my kernel.cu").write_text(source)
        return tracestudio.load(tmp_path / "my kernel.cu", **options)

    return write_and_load


def first(module, kernel="", dtype=np.int32, count=1):
    out = np.zeros(count, dtype)
    module.launch(kernel, args=[out])
    return out.tolist() if count > 1 else out[0]


def test_every_stand_in_header_compiles_beside_the_toolkits(load):
    names = [*(path.name for path in compiling.STANDARD_HEADERS.iterdir()), "cuda_fp16.h", "cuda/std/cstdint"]
    module = load(
        "".join(f"#include <{name}>\n" for name in [*names, "cuda_runtime.h", "cooperative_groups.h"])
        + """using namespace std;
        static_assert(std::is_same_v<std::make_unsigned_t<int32_t>, uint32_t> && sizeof(std::int64_t) == 8);
        struct Pair { char a; double b; };
        __global__ void k(double* out) {
          double values[] = {FLT_MAX, FLT_MIN, FLT_EPSILON, DBL_MAX, M_PI, -INFINITY, INT_MIN, UINT16_MAX,
                             std::numeric_limits<short>::max(), std::sqrt(9.0f), offsetof(Pair, b),
                             max(1., 2.), std::min(3., 4.)};
          assert(out != NULL);
          memcpy(out, values, sizeof values);
        }"""
    )
    single = np.finfo(np.float32)
    limits = [float(single.max), float(single.tiny), float(single.eps), np.finfo(float).max]
    assert first(module, dtype=float, count=13) == [*limits, np.pi, -np.inf, -(2**31), 65535, 32767, 3, 8, 2, 3]
    assert module.warnings == ""


def test_includes_defines_and_options(load, tmp_path):
    (tmp_path / "beside.h").write_text("constexpr int A = 1;")
    (tmp_path / "else where").mkdir()
    (tmp_path / "else where" / "far.h").write_text("constexpr int B = 20;")
    source = '#include "beside.h"\n#include <far.h>\n__global__ void k(int* out) { *out = A + B + C + D; }'
    options = "-O3 -D D=4000 -std=c++20 --use_fast_math -Xcompiler -Wall -lm -lineinfo"
    assert first(load(source, includes=[tmp_path / "else where"], defines={"C": 300}, options=options)) == 4321


def test_the_cache_serves_until_a_header_changes(load, tmp_path, monkeypatch):
    (tmp_path / "outer.h").write_text('#include "inner.h"')
    (tmp_path / "inner.h").write_text("#define N 1")
    source = '#include "outer.h"\n__global__ void k(int* out) { *out = N; }'
    load(source)
    with monkeypatch.context() as patch:
        patch.delattr(nvrtc, "compile_to_ptx")
        assert first(load(source)) == 1
    (tmp_path / "inner.h").write_text("#define N 2")
    assert first(load(source)) == 2
    for entry in (tmp_path / "cache" / "ptx").iterdir():
        entry.write_bytes(entry.read_bytes()[:-20])
    assert first(load(source)) == 2


@pytest.mark.parametrize(("device", "architecture"), [("gtx580", 750), ("a100", 800), ("rtx4090", 890), ("h100", 900)])
def test_the_target_follows_the_device(load, device, architecture):
    assert first(load("__global__ void k(int* out) { *out = __CUDA_ARCH__; }", device=device)) == architecture


def test_errors_name_the_file_and_line(load, tmp_path):
    with pytest.raises(tracestudio.SourceError, match='"y" is undefined') as caught:
        load("// é\r\n__global__ void k(int* x) {\r\n  *x = y;\r\n}")
    assert (caught.value.file, caught.value.line) == (str(tmp_path / "my kernel.cu"), 3)
    (tmp_path / "bad.h").write_text("\nint 5;")
    with pytest.raises(tracestudio.SourceError) as caught:
        load('#include "bad.h"')
    assert (caught.value.file, caught.value.line) == (str(tmp_path / "bad.h"), 2)


def test_an_editors_text_replaces_the_file(load, tmp_path):
    edited = "\n__global__ void k(int* renamed) { *renamed = 2; }"
    run = load("not CUDA", text=edited).launch("k", args=[out := np.zeros(1, np.int32)])
    assert out[0] == 2
    assert run.code.sources == {str(tmp_path / "my kernel.cu"): edited}
    assert {each.line for each in run.code.instructions} == {2}
    assert [region.name for region in run.regions] == ["renamed"]


def test_debug_builds_have_variable_names(load):
    module = load("__global__ void k(int* out) { int local = 7; *out = local; }", debug=True)
    assert ".debug_info" in module.ptx.sections
    assert first(module) == 7


def test_templates_are_instantiated_on_request_and_share_variables(load):
    module = load("""
        namespace ns { __constant__ int offset; static __device__ int calls; }
        template <class T, unsigned N> __global__ void scale(T* x) { *x = N + ns::offset + ns::calls++; }""")
    assert module.templates == {"scale": "class T, unsigned N"}
    module.globals["offset"].view(np.int32)[0] = 100
    assert first(module, "scale<float,4>", np.float32) == 104
    assert first(module, "scale<int, 2 * 4>") == 109
    assert first(module, "scale<float, 4u>", np.float32) == 106
    with pytest.raises(tracestudio.LaunchError, match="scale<class T, unsigned N>"):
        module.launch("scale")
    with pytest.raises(tracestudio.SourceError, match="cannot instantiate scale<nothing, 1>"):
        module.launch("scale<nothing, 1>")


def test_folded_constants_are_not_listed_as_variables(load):
    module = load("constexpr int N = 2; __constant__ const int n[N] = {1}; __global__ void k(int* x) { *x = n[*x]; }")
    assert list(module.globals) == ["n"]


def test_a_texture_is_an_argument(load):
    module = load(
        "__global__ void k(float* out, cudaTextureObject_t image) { *out = tex2D<float>(image, 2.5f, 1.5f); }"
    )
    module.launch(
        "k", args=[out := np.zeros(1, np.float32), tracestudio.Texture(np.arange(8, dtype="f4").reshape(2, 4))]
    )
    assert out[0] == 6


def test_kernels_go_by_their_source_names(load):
    module = load("""
        namespace ns { __global__ void k(int* x) { *x = 1; } }
        namespace { __global__ void hidden(int* x) { *x = 2; } }
        __global__ void twice(int* x) { *x = 3; }
        __global__ void twice(float* x) { *x = 4; }
        extern "C" __global__ void plain(int* x) { *x = 5; }""")
    assert set(module.kernels) == {"ns::k", "hidden", "twice(int*)", "twice(float*)", "plain"}
    assert [first(module, name) for name in ("ns::k", "k", "hidden", "twice(int *)", "plain")] == [1, 1, 2, 3, 5]
    with pytest.raises(tracestudio.LaunchError, match=r"several kernels.*twice\(float\*\)"):
        module.launch("twice")
    with pytest.raises(tracestudio.LaunchError, match=r"no kernel 'other'; it has .*ns::k"):
        module.launch("other")


def test_parameters_have_source_names_and_types(load):
    module = load("""
        typedef double real;
        struct Box { int a; double b; };
        __global__ void __launch_bounds__(128) k(const real* __restrict__ in, /* out, */ float4 rows[],
                                                 Box box, size_t n, bool) {}
        extern "C" __global__ void plain(unsigned char* bytes, long long count = 0) {}""")
    described = [(each.name, each.kind, each.element) for each in module.signature("k").parameters]
    assert described == [
        ("in", "pointer", "float64"),
        ("rows", "pointer", "float32"),
        ("box", "struct", ""),
        ("n", "scalar", "uint64"),
        ("argument 5", "scalar", "bool"),
    ]
    assert module.signature("k").max_block == (128, 1, 1)
    assert [(each.name, each.element) for each in module.signature("plain").parameters] == [
        ("bytes", "uint8"),
        ("count", "int64"),
    ]


@pytest.mark.parametrize("device", ["h100", tracestudio.Device(compute_major=10)])
def test_numbers_take_the_parameters_type(load, device):
    module = load("__global__ void k(float* out, float x, int n) { *out = x + n; }", device=device)
    module.launch("k", args=[out := np.zeros(1, np.float32), 2, -5])
    assert out[0] == -3
    for arguments, message in [
        ([out, 2.0, 1.5], r"n \(int\) was given the float"),
        ([out, 2.0, np.float32(1)], r"n \(int\) was given the float32"),
        ([out, np.float64(2), 1], r"x \(float\) has 4 bytes"),
        ([out, out, 1], "not a pointer"),
        ([out], r"takes 3 arguments, not 1: out \(float\*\), x \(float\), n \(int\)"),
    ]:
        with pytest.raises(tracestudio.LaunchError, match=message):
            module.launch("k", args=arguments)


def test_options_that_could_run_a_program_are_refused(load):
    with pytest.raises(tracestudio.Error, match="not a compiler option for kernels"):
        load(WITH_HOST_CODE, options="-ccbin ./other")


@needs_nvcc
def test_host_code_goes_through_nvcc(load, tmp_path):
    module = load(WITH_HOST_CODE)
    assert list(module.kernels) == ["fill<int>"]
    run = module.launch("fill<double>", block=2, args=[out := np.zeros(2), 1.5])
    assert out.tolist() == [1.5, 1.5]
    store = next(each for each in run.code.instructions if each.opcode == "st")
    assert (store.file, store.line) == (str(tmp_path / "my kernel.cu"), 3)
    with pytest.raises(tracestudio.Error, match="cannot be given"):
        load(WITH_HOST_CODE, defines=["N=$(echo 1)"])


def test_host_code_without_nvcc_says_what_to_install(load, monkeypatch):
    monkeypatch.setattr(compiling, "find_nvcc", lambda: None)
    with pytest.raises(tracestudio.SourceError, match=r"cu:2: this is host code, .*pip install .nvidia-cuda-nvcc"):
        load("__global__ void k() {}\nint main() { k<<<1, 1>>>(); }")


def test_ptx_takes_its_names_from_the_source_beside_it():
    module = tracestudio.load(CORPUS / "kernels" / "histogram.ptx")
    assert all(each.from_source for name in module.kernels for each in module.signature(name).parameters)


def test_tritons_parameters_take_their_python_names():
    module = tracestudio.load(CORPUS / "compilers" / "triton_softmax.ptx")
    assert [each.name for each in module.signature("").parameters] == [
        "x",
        "out",
        "width",
        "global_scratch",
        "profile_scratch",
    ]


@needs_nvcc
def test_fatbins_and_executables(tmp_path):
    (tmp_path / "a.cu").write_text("__global__ void one(int* x) { *x = 1; }\nint main() {}")
    (tmp_path / "b.cu").write_text("__device__ int n = 2;\n__global__ void two(int* x) { *x = n; }")
    for words in (["-fatbin", "b.cu", "-o", "b.fatbin"], ["a.cu", "b.cu", "-o", "app"]):
        subprocess.run([find_nvcc(), "-arch=compute_90", *words], cwd=tmp_path, check=True)
    assert first(tracestudio.load(tmp_path / "b.fatbin")) == 2
    module = tracestudio.load(tmp_path / "app")
    assert [first(module, name) for name in ("one", "two")] == [1, 2]


@pytest.mark.parametrize("name", ["größe 日本.cu", "a\\303.cu", 'the "best".cu'])
def test_lines_lead_to_a_source_of_any_name(name, tmp_path):
    text = "__global__ void k(int* out) {\n  *out = 1;\n}"
    (tmp_path / name).write_text(text)
    code = tracestudio.load(tmp_path / name).launch("k", 1, 1, [np.zeros(1, np.int32)]).code
    assert {(each.file, each.line) for each in code.instructions if each.opcode == "st"} == {(str(tmp_path / name), 2)}
    assert code.sources == {str(tmp_path / name): text}
