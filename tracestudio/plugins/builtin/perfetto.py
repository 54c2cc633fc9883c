"""The exporter for Perfetto."""

from dataclasses import dataclass
from pathlib import Path

from tracestudio.plugins import Exporter, Recording, hookimpl, option
from tracestudio.progress import Progress


class PerfettoExporter(Exporter):
    """A timeline for Perfetto or chrome://tracing, with a track for each warp of a block."""

    name = "perfetto"
    title = "Perfetto"
    suffix = ".json"

    @dataclass(frozen=True)
    class Options:
        slices: int = option(
            1_000_000, "Most slices", minimum=1, help="Beyond it, a slice stands for a warp's turn, then for blocks"
        )

    def export(self, recording: Recording, path: Path, progress: Progress) -> str:
        from tracestudio.io import exporting, perfetto

        detail = perfetto.choose_detail(recording, self.options.slices, progress)
        pieces = perfetto.pieces(recording, detail, self.options.slices, progress)
        line = exporting.write_pieces(path, pieces, detail.slices * perfetto.BYTES_PER_SLICE, recording)
        if detail.name == "runs":
            return line
        unit = (
            "a warp's turn" if detail.name == "warps" else f"{detail.blocks} blocks" if detail.blocks > 1 else "a block"
        )
        return f"{line} A slice stands for {unit}; raise the option slices for more detail."


@hookimpl
def tracestudio_exporters() -> list[type[Exporter]]:
    return [PerfettoExporter]
