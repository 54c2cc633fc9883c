"""What a program registers before main: its fatbins, kernels and variables. They are loaded on first use."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from tracestudio.cuda import fatbin, linking
from tracestudio.cuda.runtime.remote import RemoteThread
from tracestudio.engine.kernel import Kernel
from tracestudio.engine.validation import as_dim3
from tracestudio.ptx.model import Module
from tracestudio.ptx.parser import parse_module
from tracestudio.trace.findings import Dim3

_LINKED_WRAPPER = 2  # the version of a wrapper from -rdc, which also lists the containers that were linked


@dataclass(eq=False)
class Binary:
    wrapper: int
    managed: dict[str, int] = field(default_factory=dict)  # where the program wants each managed variable's address
    read_modes: dict[int, int] = field(default_factory=dict)  # of texture references, by their address


@dataclass(frozen=True)
class Symbol:
    binary: Binary
    name: str


@dataclass(eq=False)
class Function:
    """A loaded kernel, with what cudaFuncSetAttribute can change."""

    kernel: Kernel
    max_dynamic_shared_bytes: int
    carveout: int = -1
    cluster: list[int] = field(default_factory=lambda: [0, 0, 0])
    checked: set[object] = field(default_factory=set)  # the launch shapes that are known to be valid

    @cached_property
    def parameters(self) -> list[tuple[int, int]]:
        """Each one's offset and size."""
        offsets = self.kernel.program.links.parameters
        return [(offsets[each.name], each.size) for each in self.kernel.function.parameters]

    @property
    def required_cluster(self) -> Dim3 | None:
        sizes = self.kernel.function.directives.get("reqnctapercluster") or self.cluster
        return as_dim3(sizes, "cluster") if all(sizes) else None


def _container_addresses(thread: RemoteThread, wrapper: int) -> list[int]:
    _magic, version, container, linked = thread.read(wrapper, "IIQQ")
    addresses = [container]
    while version == _LINKED_WRAPPER and linked and (address := thread.read(linked, "Q")[0]):
        addresses.append(address)
        linked += 8
    return addresses


def read_module(thread: RemoteThread, binary: Binary, architecture: int) -> Module:
    owner, entries = Path(f"/proc/{thread.pid}/exe").readlink().name, []
    for address in _container_addresses(thread, binary.wrapper):
        *_, header_size, size = thread.read(address, fatbin.CONTAINER.format)
        found = fatbin.containers(thread.gather([(address, header_size + size)]), owner)
        entries += [entry for each in found if (entry := fatbin.choose(each, architecture))]
    if not entries:
        raise fatbin.FatbinError(f"{owner} uses a kernel that has only machine code; {fatbin.REBUILD_WITH_PTX}")
    name = entries[0].name if len(entries) == 1 else f"{Path(owner).stem}.ptx"
    return parse_module(linking.link([entry.text for entry in entries]), name)
