"""The exporters for MacSim."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from tracestudio.errors import Error
from tracestudio.options import OptionError
from tracestudio.plugins import Exporter, Recording, hookimpl, option
from tracestudio.progress import Progress
from tracestudio.trace.wording import counted, size_text

if TYPE_CHECKING:
    from tracestudio.io.macsim.export import Export


@dataclass(frozen=True)
class MacSimOptions:
    overwrite: bool = option(False, "Replace an earlier export", help="Other files in the folder stay")
    name: str = option("", "Name of the files", help="Trace or trace if empty; Ocelot's TRACE_NAME")
    kernel_info: str = option(
        "", "Kernel resources", help="A file of lines KERNEL REGISTERS SHARED_BYTES, for occupancy"
    )
    selection: str = option("", "Launches", help="A file of lines KERNEL LAUNCHES; all launches if empty")

    def __post_init__(self) -> None:
        if not all(each.isascii() and (each.isalnum() or each in "_-") for each in self.name):
            raise OptionError(f"name can hold only letters, digits, _ and -, so {self.name!r} will not do")


class MacSimExporter(Exporter):
    """MacSim's PTX format, as GPU Ocelot wrote it. It keeps every lane's address."""

    name = "macsim"
    title = "MacSim, PTX format"
    Options = MacSimOptions
    writes_folder = True
    format_name: ClassVar[str] = "PTX"

    def _plan(self, recording: Recording) -> Export:
        from tracestudio.io.macsim import export, formats, ocelot_lists
        from tracestudio.plugins.models.registers import registers_per_thread

        launches, settings, format = recording.recorded_launches(), self.options, getattr(formats, self.format_name)
        if settings.selection and not (launches := ocelot_lists.select_launches(launches, Path(settings.selection))):
            raise Error(f"{settings.selection} selects none of the recorded launches, so there is nothing to export")
        resources = ocelot_lists.read_resources(Path(settings.kernel_info)) if settings.kernel_info else {}
        for each in launches:
            if each.kernel not in resources:
                registers, _ = registers_per_thread(each.code, each.device, math.prod(each.block))
                resources[each.kernel] = registers, each.code.static_shared_bytes
        return export.Export(launches, format, settings.name or format.file_name, resources)

    def export(self, recording: Recording, path: Path, progress: Progress) -> str:
        return self._plan(recording).write(path, self.options.overwrite, progress)

    def estimate(self, recording: Recording) -> str:
        size, files = self._plan(recording).estimate()
        return f"About {size_text(size)} in {counted(files, 'file')}"


class NvbitExporter(MacSimExporter):
    """MacSim's NVBit format. It keeps only the 128-byte lines that a warp touches."""

    name = "macsim-nvbit"
    title = "MacSim, NVBit format"
    format_name = "NVBIT"


@hookimpl
def tracestudio_exporters() -> list[type[Exporter]]:
    return [MacSimExporter, NvbitExporter]
