"""Load a module from PTX, CUDA source, a fatbin or an executable."""

import os
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tracestudio.api.devices import find_device
from tracestudio.api.module import Module
from tracestudio.cuda import compiling, fatbin
from tracestudio.io.text import read_text
from tracestudio.progress import Progress, silent
from tracestudio.ptx import model
from tracestudio.ptx.parser import parse_module
from tracestudio.trace.device import Device

CUDA_SUFFIXES = (".cu", ".cuh")
AnyPath = str | os.PathLike[str]


def load(
    path: AnyPath,
    *,
    includes: Iterable[AnyPath] | AnyPath = (),
    defines: Mapping[str, Any] | Iterable[str] = (),
    options: Iterable[str] | str = (),
    debug: bool = False,
    device: str | Device = "h100",
    text: str | None = None,
    progress: Progress = silent,
) -> Module:
    """CUDA is compiled for `device`, with line information. `text` stands in for the file's content."""
    path, target = Path(path), find_device(device)
    architecture = 10 * target.compute_major + target.compute_minor
    if path.suffix.lower() in CUDA_SUFFIXES:
        if isinstance(defines, Mapping):
            defines = [name if value is None else f"{name}={value}" for name, value in defines.items()]
        flags = [
            *(f"-I{folder}" for folder in ([includes] if isinstance(includes, str | os.PathLike) else includes)),
            *(f"-D{define}" for define in ([defines] if isinstance(defines, str) else defines)),
            *(shlex.split(options) if isinstance(options, str) else options),
            *["-G"] * debug,
        ]
        source = compiling.Source(path.absolute(), read_text(path) if text is None else text, flags, architecture)
        return _compile(source, progress)
    if text is None and os.path.isfile(path) and fatbin.is_binary(path):  # noqa: PTH113 - it never raises
        return Module(parse_module(_embedded_ptx(path, architecture), f"{path}.ptx"))
    return Module(parse_module(read_text(path) if text is None else text, str(path)))


def _compile(source: compiling.Source, progress: Progress) -> Module:
    name = f"{source.path}.ptx"

    def instantiate(instance: str) -> tuple[model.Module, str]:
        compiled = compiling.compile_source(source, instance)
        return parse_module(compiled.ptx, name), compiled.symbol

    compiled = compiling.compile_source(source, progress=progress)
    module = Module(parse_module(compiled.ptx, name), sources={str(source.path): source.text}, instantiate=instantiate)
    module.name, module.warnings = str(source.path), compiled.log
    return module


def _embedded_ptx(path: Path, architecture: int) -> str:
    texts = [entry.text for entry in fatbin.extract(path, architecture)]
    if len(texts) == 1:
        return texts[0]
    from tracestudio.cuda.linking import link

    return link(texts)
