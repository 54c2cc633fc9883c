"""The exporter for spreadsheets and data frames."""

from dataclasses import dataclass, replace
from pathlib import Path

from tracestudio.plugins import Exporter, Recording, hookimpl, option
from tracestudio.progress import Progress, silent
from tracestudio.trace.wording import size_text

_TABLES = ("events", "accesses", "instructions", "metrics", "findings", "printed")
_LONG_TABLES = _TABLES[:2]


class CsvExporter(Exporter):
    """One table: each warp instruction, each access with its lanes' addresses, or the results."""

    name = "csv"
    title = "CSV"
    suffix = ".csv"

    @dataclass(frozen=True)
    class Options:
        table: str = option("events", "Table", choices=_TABLES)

    def _expected_bytes(self, recording: Recording) -> float:
        """Scaled up from one chunk."""
        from tracestudio.io import csv_tables

        if self.options.table not in _LONG_TABLES:
            return 0
        launches = recording.recorded_launches()
        longest = max(launches, key=lambda launch: launch.recorded_instructions)
        sample = replace(longest, chunks=[longest.chunks[0]], printed=[], results={}, summary={})
        size = sum(map(len, getattr(csv_tables, self.options.table)(Recording([sample]), silent)))
        return size / sample.recorded_instructions * sum(launch.recorded_instructions for launch in launches)

    def estimate(self, recording: Recording) -> str:
        return f"About {size_text(size)}" if (size := self._expected_bytes(recording)) else ""

    def export(self, recording: Recording, path: Path, progress: Progress) -> str:
        from tracestudio.io import csv_tables, exporting

        pieces = getattr(csv_tables, self.options.table)(recording, progress)
        return exporting.write_pieces(path, pieces, self._expected_bytes(recording), recording)


@hookimpl
def tracestudio_exporters() -> list[type[Exporter]]:
    return [CsvExporter]
