"""A loaded module, whose kernels can be launched."""

import dataclasses
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.api.arguments import pack_arguments
from tracestudio.api.buffers import storage_type
from tracestudio.api.devices import find_device
from tracestudio.api.launching import Record, execute
from tracestudio.api.runs import Run
from tracestudio.api.signatures import KernelSignature, describe_kernel, describe_variable, matching, source_names
from tracestudio.cuda.declarations import plain_constants, template_kernels
from tracestudio.cuda.demangle import short_name
from tracestudio.engine import listing, routines
from tracestudio.engine.image import Image
from tracestudio.engine.kernel import Kernel
from tracestudio.engine.memory import DeviceMemory
from tracestudio.engine.textures import Surface
from tracestudio.engine.validation import as_dim3, check_shape
from tracestudio.errors import LaunchError
from tracestudio.plugins.analysis import Analysis, Choice
from tracestudio.progress import Progress, silent
from tracestudio.ptx import model
from tracestudio.trace.device import Device

Shape = int | Sequence[int]
# Compiles the source again with one more instance of a template, and gives that PTX and the instance's symbol.
Instantiate = Callable[[str], tuple[model.Module, str]]
_COMPILERS_OWN = ("$", "__unnamed", "__const", "__nv_", "__cudart", "_ZT")  # strings, tables and virtual tables
_MOST_NAMES_LISTED = 50


class Globals(dict[str, NDArray[np.uint8]]):
    """Writable bytes of the __device__ and __constant__ variables, by source name. Symbols work too."""

    def __init__(self, image: Image, sources: Mapping[str, str]) -> None:
        self._variables = image.variables
        self.symbols = source_names([name for name in image.variables if not name.startswith(_COMPILERS_OWN)])
        # NVRTC also emits the constants that it has folded into the code. To set one would change nothing.
        folded = {name for text in sources.values() for name in plain_constants(text)}
        used = {name: symbol for name, symbol in self.symbols.items() if name.rpartition("::")[2] not in folded}
        super().__init__({name: image.variables[symbol].bytes for name, symbol in used.items()})

    def symbol(self, name: str) -> str:
        found = [name] if name in self._variables else matching(name, self.symbols.values())
        if len(found) != 1:
            raise UnknownVariable(f"there is no variable {name!r}; the module has {_listed(self)}")
        return found[0]

    def __missing__(self, name: str) -> NDArray[np.uint8]:
        return self._variables[self.symbol(name)].bytes


class UnknownVariable(LaunchError, KeyError):
    __str__ = LaunchError.__str__


class Module:
    """`sources` are texts that stand in for the files of those names, such as an editor's."""

    def __init__(
        self,
        ptx: model.Module,
        memory: DeviceMemory | None = None,
        sources: Mapping[str, str] | None = None,
        instantiate: Instantiate | None = None,
    ) -> None:
        self.ptx, self.image, self.sources = ptx, Image(ptx, memory), dict(sources or {})
        self.name, self.warnings = ptx.name, ""  # the compiler's
        self.globals = Globals(self.image, self.sources)
        self._instantiate = instantiate
        self._entries: dict[str, tuple[Image, model.Function]] = {}  # like the next two, by every name in use
        self._kernels: dict[str, Kernel] = {}
        self._signatures: dict[str, KernelSignature] = {}
        self._bound: dict[str, Surface] = {}  # keeps their descriptors alive
        self._launching = threading.Lock()
        self._name_variables(self.image)

    def __repr__(self) -> str:
        return f"<module {self.name} with the kernels {_listed(self.kernels)}>"

    @cached_property
    def kernels(self) -> dict[str, str]:
        """From the kernels' source names to their symbols."""
        return source_names(self.ptx.kernels)

    @cached_property
    def templates(self) -> dict[str, str]:
        """The source's kernel templates and their parameters. Asking for `scale<float, 4>` instantiates one."""
        return {name: each for text in self.sources.values() for name, each in template_kernels(text).items()}

    def address(self, array: NDArray[Any], name: str = "array") -> int:
        """An array's device address, for pointers inside structs and buffers."""
        return self.image.memory.map(array, name)

    def bind(self, name: str, image: Surface) -> None:
        """Attach a `Texture` or a `Surface` to an old-style texture or surface reference."""
        if (reference := self.globals[name]).size != 8:
            raise LaunchError(f"{name} is not a texture or surface reference")
        reference.view(np.uint64)[0] = image.handle(self.image.memory, name)
        self._bound[name] = image

    def variable_type(self, name: str) -> str:
        """The launch-file type of a variable's elements; empty if neither the source nor the PTX tells."""
        symbol = self.globals.symbol(name)
        return describe_variable(self.ptx.variables[symbol], self.sources)

    def typed_globals(self) -> dict[str, NDArray[Any]]:
        """`globals`, as elements of their own types where those are known."""
        types = {name: storage_type(self.variable_type(name) or "uint8") for name in self.globals}
        return {
            name: data if data.size % types[name].itemsize else data.view(types[name])
            for name, data in self.globals.items()
        }

    def signature(self, name: str) -> KernelSignature:
        """A kernel's parameters, with their source names and types where those can be found."""
        if name not in self._signatures:
            image, function = self._entry(name)
            sources, line = self._sources_of(function, image.module)
            shown = next((key for key, symbol in self.kernels.items() if symbol == function.name), None)
            self._signatures[name] = describe_kernel(
                function, shown or short_name(function.name), image.module.address_bits // 8, sources, line
            )
        return self._signatures[name]

    def kernel(self, name: str) -> Kernel:
        """By source name or symbol. An empty name means the only kernel."""
        if name not in self._kernels:
            image, function = self._entry(name)
            if function.name not in self._kernels:
                self._kernels[function.name] = made = Kernel(image, function)
                made.code.sources.update(self.sources)
            self._kernels[name] = self._kernels[function.name]
        return self._kernels[name]

    def prepare(
        self,
        kernel: str,
        grid: Shape,
        block: Shape | None,
        args: Sequence[Any] = (),
        shared_bytes: int = 0,
        device: str | Device = "h100",
        cluster: Shape | None = None,
    ) -> tuple[Kernel, Run]:
        """Check a launch and map its arrays, without running it. The caller keeps `args` alive."""
        found, signature = self.kernel(kernel), self.signature(kernel)
        cluster = found.function.directives.get("reqnctapercluster") or cluster
        run = Run(
            found.code,
            find_device(device),
            as_dim3(grid, "grid"),
            signature.required_block or (1, 1, 1) if block is None else as_dim3(block, "block"),
            int(shared_bytes),
            as_dim3(cluster, "cluster") if cluster else (1, 1, 1),
        )
        check_shape(found, run)
        run.parameters = pack_arguments(found, args, signature)
        run.regions = self.image.memory.regions()
        return found, run

    def launch(
        self,
        kernel: str,
        grid: Shape = 1,
        block: Shape | None = None,
        args: Sequence[Any] = (),
        shared_bytes: int = 0,
        device: str | Device = "h100",
        record: bool | Record = True,
        generators: Choice = (),
        *,
        cluster: Shape | None = None,
        keep_going: bool = False,
        progress: Progress = silent,
    ) -> Run:
        """Run a kernel to its end. Arrays among `args` are updated in place."""
        analysis = Analysis(generators)
        with self._launching:
            announce_first_start(progress)
            found, run = self.prepare(kernel, grid, block, args, shared_bytes, device, cluster)
            execute(found, run, record, analysis, keep_going, progress)
        analysis.end_trace()
        return run

    def _entry(self, name: str) -> tuple[Image, model.Function]:
        if name not in self._entries:
            self._entries[name] = self._find(name)
        return self._entries[name]

    def _find(self, name: str) -> tuple[Image, model.Function]:
        kernels = self.ptx.kernels
        found = [name] if name in kernels else matching(name, kernels) if name else list(kernels)
        if len(found) == 1:
            return self.image, kernels[found[0]]
        if found:
            names = [key for key, symbol in self.kernels.items() if symbol in found]
            wish = f"{name!r} can mean several kernels" if name else f"{self.name} has several kernels"
            raise LaunchError(f"{wish}; name one of {_listed(names)}")
        if self._instantiate and "<" in name:
            ptx, symbol = self._instantiate(name)
            if symbol in kernels:  # under another spelling
                return self.image, kernels[symbol]
            return self._sibling(ptx), ptx.kernels[symbol]
        known = [*self.kernels, *(f"{template}<{parameters}>" for template, parameters in self.templates.items())]
        advice = "; give a template its arguments" if self.templates else ""
        raise LaunchError(f"{self.name} has no kernel{f' {name!r}' if name else ''}; it has {_listed(known)}{advice}")

    def _sibling(self, ptx: model.Module) -> Image:
        """Another compilation of the same source, with the same variables and function addresses."""
        first, image = self.image, Image(dataclasses.replace(ptx, variables={}), self.image.memory)
        image.module, image.heap = ptx, first.heap
        image.function_numbers = {name: number for number, name in enumerate(first.module.functions | ptx.functions)}
        image.functions_in_data = first.functions_in_data & ptx.functions.keys()
        stored = {name: each for name, each in ptx.variables.items() if each.space in ("global", "const")}
        image.variables = {name: first.variables[name] for name in self.globals.symbols.values() if name in stored}
        image.place({name: each for name, each in stored.items() if name not in image.variables})
        self._name_variables(image)
        return image

    def _name_variables(self, image: Image) -> None:
        for symbol, allocation in image.variables.items():
            allocation.name = short_name(symbol)

    def _sources_of(self, function: model.Function, ptx: model.Module) -> tuple[dict[str, str], int]:
        """The texts that may define a kernel, and the line of its first instruction."""
        place = next((each.location for each in function.body.instructions if each.location), None)
        while place and place.inlined_at:
            place = place.inlined_at
        name = ptx.files.get(place.file, "") if place else f"{Path(ptx.name).stem}.cu"
        text = self.sources.get(name) or listing.source_text(name, ptx)
        return {name: text} if text else self.sources, place.line if place else 0


def announce_first_start(progress: Progress) -> None:
    if progress is not silent and routines.needs_compiling():
        progress("Compiling the engine for this computer, once", None)


def _listed(names: Collection[str]) -> str:
    rest = f" and {len(names) - _MOST_NAMES_LISTED} more" if len(names) > _MOST_NAMES_LISTED else ""
    return ", ".join(list(names)[:_MOST_NAMES_LISTED]) + rest or "none"
