"""A device as cudaGetDeviceProperties and cudaDeviceGetAttribute describe it."""

import functools
import struct
from typing import NamedTuple

from tracestudio.cuda.runtime.process import DEFAULT_SHARED_BYTES
from tracestudio.trace.device import Device

CONSTANT_BYTES = 64 << 10
PITCH_ALIGNMENT = 512
_ABSENT = (92, 93, 94, 98, *range(102, 106), 107, 110, 122, 123, 124, 127, 128, 132, *range(135, 148))
_STRUCT_BYTES = {11: 728, 12: 1032, 13: 1008}


class Field(NamedTuple):
    name: str
    values: dict[int, int]  # by cudaDeviceAttr, where 0 is none; several make an array
    type: str = "i"
    versions: tuple[int, ...] = (11, 12, 13)


def _fields(device: Device) -> list[Field]:
    """cudaDeviceProp after its name and identifiers. What `Device` does not say is as on an H100, and a feature that
    the stand-in lacks is reported as absent."""
    old, new, threads = (11, 12), (12, 13), device.max_threads_per_block
    return [
        Field("totalGlobalMem", {0: device.memory_bytes}, "Q"),
        Field("sharedMemPerBlock", {8: min(DEFAULT_SHARED_BYTES, device.max_shared_bytes_per_block)}, "Q"),
        Field("regsPerBlock", {12: min(device.registers_per_sm, 65536)}),
        Field("warpSize", {10: 32}),
        Field("memPitch", {11: 2**31 - 1}, "Q"),
        Field("maxThreadsPerBlock", {1: threads}),
        Field("maxThreadsDim", {2: threads, 3: threads, 4: device.max_block_z}),
        Field("maxGridSize", {5: device.max_grid_x, 6: device.max_grid_yz, 7: device.max_grid_yz}),
        Field("clockRate", {13: 1000 * device.clock_mhz}, versions=old),
        Field("totalConstMem", {9: CONSTANT_BYTES}, "Q"),
        Field("major", {75: device.compute_major}),
        Field("minor", {76: device.compute_minor}),
        Field("textureAlignment", {14: PITCH_ALIGNMENT}, "Q"),
        Field("texturePitchAlignment", {51: 32}, "Q"),
        Field("deviceOverlap", {15: 1}, versions=old),
        Field("multiProcessorCount", {16: device.sm_count}),
        Field("kernelExecTimeoutEnabled", {17: 0}, versions=old),
        Field("integrated", {18: 0}),
        Field("canMapHostMemory", {19: 1}),
        Field("computeMode", {20: 0}, versions=old),
        Field("maxTexture1D", {21: 131072}),
        Field("maxTexture1DMipmap", {77: 32768}),
        Field("maxTexture1DLinear", {69: 1 << 28}, versions=old),
        Field("maxTexture2D", {22: 131072, 23: 65536}),
        Field("maxTexture2DMipmap", {73: 32768, 74: 32768}),
        Field("maxTexture2DLinear", {70: 131072, 71: 65000, 72: 2097120}),
        Field("maxTexture2DGather", {45: 32768, 46: 32768}),
        Field("maxTexture3D", {24: 16384, 25: 16384, 26: 16384}),
        Field("maxTexture3DAlt", {47: 8192, 48: 8192, 49: 32768}),
        Field("maxTextureCubemap", {52: 32768}),
        Field("maxTexture1DLayered", {42: 32768, 43: 2048}),
        Field("maxTexture2DLayered", {27: 32768, 28: 32768, 29: 2048}),
        Field("maxTextureCubemapLayered", {53: 32768, 54: 2046}),
        Field("maxSurface1D", {55: 32768}),
        Field("maxSurface2D", {56: 131072, 57: 65536}),
        Field("maxSurface3D", {58: 16384, 59: 16384, 60: 16384}),
        Field("maxSurface1DLayered", {61: 32768, 62: 2048}),
        Field("maxSurface2DLayered", {63: 32768, 64: 32768, 65: 2048}),
        Field("maxSurfaceCubemap", {66: 32768}),
        Field("maxSurfaceCubemapLayered", {67: 32768, 68: 2046}),
        Field("surfaceAlignment", {30: PITCH_ALIGNMENT}, "Q"),
        Field("concurrentKernels", {31: 1}),
        Field("ECCEnabled", {32: 1}),
        Field("pciBusID", {33: 1}),
        Field("pciDeviceID", {34: 0}),
        Field("pciDomainID", {50: 0}),
        Field("tccDriver", {35: 0}),
        Field("asyncEngineCount", {40: 3}),
        Field("unifiedAddressing", {41: 1}),
        Field("memoryClockRate", {36: 1000 * device.memory_clock_mhz}, versions=old),
        Field("memoryBusWidth", {37: device.memory_bus_bits}),
        Field("l2CacheSize", {38: device.l2_bytes}),
        Field("persistingL2CacheMaxSize", {108: device.l2_bytes * 5 // 8 * (device.compute_major >= 8)}),
        Field("maxThreadsPerMultiProcessor", {39: device.max_threads_per_sm}),
        Field("streamPrioritiesSupported", {78: 1}),
        Field("globalL1CacheSupported", {79: 1}),
        Field("localL1CacheSupported", {80: 1}),
        Field("sharedMemPerMultiprocessor", {81: device.shared_bytes_per_sm}, "Q"),
        Field("regsPerMultiprocessor", {82: device.registers_per_sm}),
        Field("managedMemory", {83: 1}),
        Field("isMultiGpuBoard", {84: 0}),
        Field("multiGpuBoardGroupID", {85: 0}),
        Field("hostNativeAtomicSupported", {86: 0}),
        Field("singleToDoublePrecisionPerfRatio", {87: int(device.fp32_lanes / device.fp64_lanes)}, versions=old),
        Field("pageableMemoryAccess", {88: 0}),
        Field("concurrentManagedAccess", {89: 1}),
        Field("computePreemptionSupported", {90: 1}),
        Field("canUseHostPointerForRegisteredMem", {91: 1}),
        Field("cooperativeLaunch", {95: 1}),
        Field("cooperativeMultiDeviceLaunch", {96: 0}, versions=old),
        Field("sharedMemPerBlockOptin", {97: device.max_shared_bytes_per_block}, "Q"),
        Field("pageableMemoryAccessUsesHostPageTables", {100: 0}),
        Field("directManagedMemAccessFromHost", {101: 0}),
        Field("maxBlocksPerMultiProcessor", {106: device.max_blocks_per_sm}),
        Field("accessPolicyMaxWindowSize", {109: (128 << 20) * (device.compute_major >= 8)}),
        Field("reservedSharedMemPerBlock", {111: device.reserved_shared_bytes}, "Q"),
        Field("hostRegisterSupported", {99: 1}, versions=new),
        Field("sparseCudaArraySupported", {112: 0}, versions=new),
        Field("hostRegisterReadOnlySupported", {113: 1}, versions=new),
        Field("timelineSemaphoreInteropSupported", {114: 0}, versions=new),
        Field("memoryPoolsSupported", {115: 1}, versions=new),
        Field("gpuDirectRDMA: support, flush options, ordering", {116: 0, 117: 0, 118: 0}, versions=new),
        Field("memoryPoolSupportedHandleTypes", {119: 0}, versions=new),
        Field("deferredMappingCudaArraySupported", {121: 0}, versions=new),
        Field("ipcEventSupported", {125: 0}, versions=new),
        Field("clusterLaunch", {120: device.compute_major >= 9}, versions=new),
        Field("unifiedFunctionPointers", {129: 0}, versions=new),
        Field("deviceNumaConfig, deviceNumaId, mpsEnabled, hostNumaId", {130: 0, 131: -1, 133: 0, 134: 0}, "i", (13,)),
        Field("attributes alone", {44: 1, 126: 4 if device.compute_major >= 9 else 1}, versions=()),
        Field("absent features", dict.fromkeys(_ABSENT, 0), versions=()),
    ]


def _fitting(value: int, type: str) -> int:
    return min(value, 2**31 - 1) if type == "i" else value


@functools.cache
def attributes(device: Device) -> dict[int, int]:
    return {key: _fitting(value, "i") for field in _fields(device) for key, value in field.values.items() if key}


@functools.cache
def properties(device: Device, version: int) -> bytes:
    fields = [field for field in _fields(device) if version in field.versions]
    layout = "255sx16s8sI" + "".join(f"{len(field.values)}{field.type}" for field in fields)
    values = [_fitting(value, field.type) for field in fields for value in field.values.values()]
    packed = struct.pack(layout, device.product.encode(), b"TraceStudio", b"", 0, *values)
    return packed.ljust(_STRUCT_BYTES[version], b"\0")
