"""Compile LLVM IR for this CPU, keep the machine code on disk, and load it."""

import functools
import os
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from tracestudio.caching import entry_path, read_entry, write_entry

_lock = threading.RLock()
_loaded: dict[str, Any] = {}


@functools.cache
def cpu() -> tuple[str, str]:
    """`TRACESTUDIO_CPU` names another CPU to generate code for, such as x86-64."""
    if name := os.environ.get("TRACESTUDIO_CPU"):
        return name, ""
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


@functools.cache
def _target_machine(level: int) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    name, features = cpu()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(
        cpu=name, features=features, opt=level, reloc="pic", codemodel="small", jit=True
    )


@functools.cache
def _jit() -> Any:
    _target_machine(1)
    return llvm.create_lljit_compiler(use_jit_link=sys.platform != "win32", suppress_errors=True)


def optimise_lightly(module: Any, builder: Any) -> None:
    """Generated code is already in SSA form and mostly straight, so the full pipeline would only cost time."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_instruction_combine_pass()
    passes.add_aggressive_dce_pass()
    passes.run(module, builder)


def optimise_fully(module: Any, builder: Any) -> None:
    builder.getModulePassManager().run(module, builder)


def _compile(module: Any, optimise: Callable[[Any, Any], None], level: int) -> bytes:
    machine = _target_machine(level)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.slp_vectorization = True
    optimise(module, llvm.create_pass_builder(machine, tuning))
    return machine.emit_object(module)


def _path(identity: str) -> Path:
    return entry_path("code", f"{llvm.llvm_version_info}{cpu()}{identity}")


def is_cached(identity: str) -> bool:
    path = _path(identity)
    return path.name in _loaded or path.exists()


def load(
    identity: str,
    names: Sequence[str],
    make_module: Callable[[], Any],
    optimise: Callable[[Any, Any], None] = optimise_lightly,
    level: int = 1,
) -> list[int]:
    """The addresses of `names` in the module that `identity` stands for. An unresolved symbol raises."""
    path = _path(identity)
    with _lock:
        if path.name not in _loaded:
            code = read_entry(path)
            if code is None:
                code = _compile(make_module(), optimise, level)
                write_entry(path, code)
            library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
            for name in names:
                library.export_symbol(name)
            _loaded[path.name] = library.link(_jit(), path.name)
        return [_loaded[path.name][name] for name in names]


def load_ir(text: str, name: str, level: int = 1) -> int:
    """The address of a function in IR text. The text itself is the cache key, so no edit can be missed."""
    return load(text, [name], lambda: llvm.parse_assembly(text), level=level)[0]
