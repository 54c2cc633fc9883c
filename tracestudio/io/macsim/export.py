"""Export a recording for MacSim."""

import functools
import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tracestudio.errors import Error
from tracestudio.io.macsim import destination
from tracestudio.io.macsim.formats import CONFIG, PTX, VERSION, Format
from tracestudio.io.macsim.parameters import core_count, parameters_text
from tracestudio.io.macsim.templates import make_templates
from tracestudio.io.macsim.warp_files import WORKERS, LaunchWriter, Totals, bytes_per_instruction
from tracestudio.io.replacing import cannot_write
from tracestudio.progress import Progress
from tracestudio.trace.launch import Launch
from tracestudio.trace.wording import counted, size_text

_LONGEST_NAME = 100
_USUAL_OPEN_FILES = 1000
_MAX_WARPS = 1 << 28  # each has a file


@dataclass
class Export:
    launches: Sequence[Launch]  # all with events
    format: Format
    name: str  # of the files in each kernel's folder
    resources: dict[str, tuple[int, int]]  # by kernel: a thread's registers, and static shared bytes

    def __post_init__(self) -> None:
        self._templates = functools.cache(functools.partial(make_templates, format=self.format))
        self._folder_counts: Counter[str] = Counter()

    def estimate(self) -> tuple[int, int]:
        """Bytes and files."""
        longest = max(self.launches, key=lambda launch: launch.recorded_instructions)
        rate = bytes_per_instruction(longest, self._templates(longest.code), self.format)
        files = sum(min(-(-each.warps // each.block_step), each.recorded_instructions) + 3 for each in self.launches)
        return round(rate * sum(launch.recorded_instructions for launch in self.launches)), files

    def _blocks_per_core(self, launch: Launch) -> int:
        registers, shared = self.resources[launch.kernel]
        return max(
            1, launch.device.resident_blocks_per_sm(math.prod(launch.block), shared + launch.shared_bytes, registers)
        )

    def _folder_name(self, launch: Launch, counts: Counter[str]) -> str:
        stem = re.sub(r"[^A-Za-z0-9_]", "_", launch.kernel)[:_LONGEST_NAME] + "_" if self.format is PTX else "Kernel"
        counts[stem.lower()] += 1  # some file systems ignore case
        return f"{stem}{counts[stem.lower()] - 1}"

    def _new_folder(self, draft: Path, launch: Launch) -> Path:
        (folder := draft / self._folder_name(launch, self._folder_counts)).mkdir()
        return folder

    def _write_launches(self, draft: Path, report: Callable[[float], None]) -> tuple[list[tuple[str, Launch]], Totals]:
        kernels, totals = [], Totals()
        done, whole = 0, sum(launch.recorded_instructions for launch in self.launches)
        pool = ThreadPoolExecutor(WORKERS, "tracestudio-export")
        try:
            for launch in self.launches:
                new_folder, share = functools.partial(self._new_folder, draft, launch), launch.recorded_instructions
                writer = LaunchWriter(launch, self._templates(launch.code), self.format, self.name, new_folder)
                writer.write(pool, self._blocks_per_core(launch), lambda part: report((done + part * share) / whole))  # noqa: B023
                kernels += [(folder.name, launch) for _, folder in sorted(writer.folders.items())]
                totals = Totals(*map(sum, zip(vars(totals).values(), vars(writer.totals).values(), strict=True)))
                done += share
        finally:
            pool.shutdown(cancel_futures=True)
        return kernels, totals

    def _write_lists(self, draft: Path, kernels: list[tuple[str, Launch]]) -> None:
        occupancies = [(self._blocks_per_core(launch), launch.warps_per_block) for launch in self.launches]
        warps_per_core = max(blocks * warps for blocks, warps in occupancies)
        texts = {
            "params.in": parameters_text(self.launches[0].device, self.format, warps_per_core, min(occupancies)[0]),
            "trace_file_list": f"1\n./{CONFIG}\n",  # relative, since MacSim splits paths at spaces
            CONFIG: f"{self.format.word}\n{VERSION}\n-1\n" + "".join(f"./{f}/{self.name}.txt\n" for f, _ in kernels),
        }
        if self.format is not PTX:
            texts["kernel_names.txt"] = "".join(
                f"{folder} name: {launch.kernel} grid: {launch.grid} block: {launch.block}\n"
                for folder, launch in kernels
            )
        for name, text in texts.items():
            (draft / name).write_bytes(text.encode())

    def _closing_line(self, folder: Path, totals: Totals) -> str:
        counts = (
            counted(totals.kernels, "kernel"),
            counted(totals.warps, "warp"),
            counted(totals.instructions, "instruction"),
        )
        line = f"Wrote {folder / CONFIG}: {', '.join(counts)}, {size_text(totals.bytes)}."
        if cut := sum(not launch.complete for launch in self.launches):
            line += f" It is incomplete: {counted(cut, 'launch')} stopped early."
        if any(launch.block_step > 1 for launch in self.launches):
            line += " It holds only a sample of the blocks."
        resident = max(
            min(launch.warps, core_count(launch.device) * self._blocks_per_core(launch) * launch.warps_per_block)
            for launch in self.launches
        )
        return line + f" MacSim needs `ulimit -n {resident + 64}` for it." * (resident > _USUAL_OPEN_FILES)

    def write(self, folder: Path, overwrite: bool, progress: Progress) -> str:
        if (warps := max(launch.warps for launch in self.launches)) > _MAX_WARPS:
            raise Error(f"a launch has {warps:,} warps, and an export takes {_MAX_WARPS:,} at most")
        try:
            if not overwrite:
                counts: Counter[str] = Counter()
                names = [self._folder_name(launch, counts) for launch in self.launches]
                destination.check_free(folder, [*destination.FIXED_FILES, *names])
            progress("Exporting", 0)
            destination.check_room(folder, *self.estimate())
            with destination.drafting(folder, overwrite) as draft:
                kernels, totals = self._write_launches(draft, functools.partial(progress, "Exporting"))
                self._write_lists(draft, kernels)
        except OSError as error:
            raise cannot_write(folder, error) from None
        return self._closing_line(folder, totals)
