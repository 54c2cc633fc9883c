"""The calls that nvcc adds to a program, to announce its device code."""

from tracestudio.cuda.runtime.dispatch import call
from tracestudio.cuda.runtime.modules import Binary, Symbol
from tracestudio.cuda.runtime.process import Thread


@call("__cudaRegisterFatBinary", always=True)
def register_binary(thread: Thread, wrapper: int) -> int:
    thread.process.binaries[wrapper] = Binary(wrapper)
    return wrapper


@call("__cudaRegisterFatBinaryEnd", "__cudaRegisterHostVar", always=True)
def need_nothing(thread: Thread) -> None:
    pass


@call("__cudaUnregisterFatBinary", always=True)
def unregister_binary(thread: Thread) -> None:
    """It comes at exit, and is the last chance to print through the program's stdout."""
    thread.flush()


@call("__cudaRegisterFunction", "__cudaRegisterVar", "__cudaRegisterSurface", always=True)
def register_symbol(thread: Thread, handle: int, host_address: int, _device_address: int, name: int) -> None:
    process = thread.process
    process.symbols[host_address] = Symbol(process.binaries[handle], thread.string(name))
    process.functions.pop(host_address, None)  # of a library that lay here before


@call("__cudaRegisterManagedVar", always=True)
def register_managed(thread: Thread, handle: int, pointer: int, _device_address: int, name: int) -> None:
    thread.process.binaries[handle].managed[thread.string(name)] = pointer


@call("__cudaInitModule", always=True)
def load_module(thread: Thread, handle: int) -> int:
    thread.process.image(thread, thread.process.binaries[handle])
    return True


@call("__cudaGetKernel", "cudaGetKernel", "cudaGetFuncBySymbol", always=True)
def get_kernel(thread: Thread, out: int, stub: int) -> None:
    thread.write(out, "Q", stub)
