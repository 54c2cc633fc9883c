"""Record what a GPU gives for instruction forms and texture cases. Needs NumPy and the CUDA driver.

    python tests/record_on_gpu.py FORMS.txt FOLDER

FORMS.txt has a form on each line, after its digest and a space. FOLDER receives forms.txt with the GPU's digests,
forms.npz with the results behind them, approximations.npz and textures.npz.
"""

import ctypes
import functools
import struct
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import forms
import numpy as np
import sweeps
from texture_cases import texture_cases

_FORMATS = {"uint8": 1, "uint16": 2, "uint32": 3, "int8": 8, "int16": 9, "int32": 10, "float16": 16, "float32": 32}
_ADDRESSING = ("wrap", "clamp", "mirror", "border")
_PITCH = 512
_BATCH = 40
Word = ctypes.c_uint64


@functools.cache
def _driver():
    driver, context = ctypes.CDLL("libcuda.so.1"), Word()
    driver.cuInit(0)
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    driver.cuCtxSetCurrent(context)
    return driver


def call(function, *arguments):
    if status := getattr(_driver(), function)(*(Word(each) if isinstance(each, int) else each for each in arguments)):
        raise RuntimeError(f"{function} gave error {status}")


def create(function, *arguments):
    handle = Word()
    call(function, ctypes.byref(handle), *arguments)
    return handle.value


def upload(array):
    address = create("cuMemAlloc_v2", max(1, array.nbytes))
    call("cuMemcpyHtoD_v2", address, array.tobytes(), array.nbytes)
    return address


def launch(text, name, blocks, threads, inputs, results, *others):
    kernel = create("cuModuleGetFunction", create("cuModuleLoadData", text.encode()), name)
    values = [Word(each) for each in (upload(inputs), upload(results), *others)]
    pointers = (Word * len(values))(*map(ctypes.addressof, values))
    call("cuLaunchKernel", kernel, blocks, 1, 1, threads, 1, 1, 0, None, pointers, None)
    call("cuMemcpyDtoH_v2", results.ctypes.data, values[1], results.nbytes)
    return results


def apply(batch, handle=None):
    text, (inputs, results, table) = forms.kernel(batch)
    return launch(text, b"apply", 1, forms.THREADS, inputs, results, handle or upload(table))


def sweep(mnemonic):
    stretches = np.arange(sweeps.STRETCHES, dtype=np.uint32)
    return launch(sweeps.kernel(mnemonic), b"sweep", len(stretches), sweeps.THREADS, stretches, stretches * 0)


def _extent(case, level):
    *outer, width, _ = level.shape
    depth, height = (outer[0], 0) if case.geometry == "a1d" else (0, 0, *outer)[-2:]
    return width, height, depth


def _array(case, levels):
    flags = case.layered | (case.storage == "surface") << 1 | case.cubemap << 2
    description = struct.pack("3Q3I4x", *_extent(case, levels[0]), _FORMATS[case.dtype], case.channels, flags)
    mipmapped = len(levels) > 1
    whole = (
        create("cuMipmappedArrayCreate", description, len(levels))
        if mipmapped
        else create("cuArray3DCreate_v2", description)
    )
    for index, level in enumerate(levels):
        array = create("cuMipmappedArrayGetLevel", whole, index) if mipmapped else whole
        width, height, depth = (max(1, size) for size in _extent(case, level))
        row = width * case.channels * level.itemsize
        source, target = (0, 0, 0, 0, 1, level.ctypes.data, 0, 0, 0, row, height), (0, 0, 0, 0, 3, 0, 0, array, 0, 0, 0)
        call("cuMemcpy3D_v2", struct.pack("25Q", *source, *target, row, height, depth))
    return struct.pack("2Q", mipmapped, whole)


def _handle(case):
    levels, get = case.levels(), case.sampler.get
    texels, format = levels[0], (_FORMATS[case.dtype], case.channels)
    if case.storage == "linear":
        resource = struct.pack("2Q2IQ", 2, upload(texels), *format, texels.nbytes)
    elif case.storage == "pitched":
        rows = texels.reshape(len(texels), -1).view(np.uint8)
        padded = np.pad(rows, ((0, 0), (0, _PITCH - rows.shape[1])))
        resource = struct.pack("2Q2I3Q", 3, upload(padded), *format, *_extent(case, texels)[:2], _PITCH)
    else:
        resource = _array(case, levels)
    if case.storage == "surface":
        return create("cuSurfObjectCreate", resource.ljust(144, b"\0"))
    flags = (not get("normalized_read")) | get("normalized_coordinates", False) << 1 | get("srgb", False) << 4
    sampler = struct.pack(
        "7I7f48x",
        *[_ADDRESSING.index(get("address", "clamp"))] * 3,
        *(
            get("filter") == "linear",
            flags | 0x20,
            0,
            get("mipmap_filter") == "linear",
        ),  # 0x20: exact trilinear filtering
        *(get(name, 0) for name in ("level_bias", "min_level", "max_level")),
        *get("border", (0, 0, 0, 0)),
    )
    return create("cuTexObjectCreate", resource.ljust(144, b"\0"), sampler, None)


def sample(case):
    handle = _handle(case)
    return np.concatenate([apply(batch, handle) for batch in case.launches])


def _in_parallel(function, jobs):
    """A fault spoils its process, so what fails is tried again alone."""
    with ProcessPoolExecutor(6) as pool:
        futures = [pool.submit(function, job) for job in jobs]
    with ProcessPoolExecutor(12, max_tasks_per_child=1) as pool:
        futures = [
            pool.submit(function, job) if each.exception() else each for job, each in zip(jobs, futures, strict=True)
        ]
    for job, future in zip(jobs, futures, strict=True):
        if future.exception():
            print(f"{str(job)[:150]}: {future.exception()}")
        else:
            yield job, future.result()


def main(listing, folder):
    listed = [line.partition(" ")[2] for line in Path(listing).read_text().splitlines()]
    batches = [listed[start : start + _BATCH] for start in range(0, len(listed), _BATCH)]
    results = {
        form: rows
        for batch, all_rows in _in_parallel(apply, batches)
        for form, rows in zip(batch, forms.by_form(batch, all_rows), strict=True)
    }
    Path(folder, "forms.txt").write_text("".join(f"{forms.digest(rows)} {form}\n" for form, rows in results.items()))
    np.savez_compressed(
        Path(folder, "forms.npz"), results=np.concatenate([np.empty((0, forms.THREADS), "u8"), *results.values()])
    )
    np.savez_compressed(Path(folder, "approximations.npz"), **dict(_in_parallel(sweep, sweeps.MNEMONICS)))
    np.savez_compressed(
        Path(folder, "textures.npz"), **{str(case): rows for case, rows in _in_parallel(sample, texture_cases())}
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
