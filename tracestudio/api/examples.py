"""The bundled examples. Each is a launch file beside its source."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from tracestudio.errors import Error
from tracestudio.io.launch_file import LaunchFile, read_launch_file
from tracestudio.paths import RESOURCES

FOLDER = RESOURCES / "examples"
# In the order in which a newcomer should meet them.
NAMES = (
    *("vector_add", "transpose", "transpose_tiled", "transpose_padded"),
    *("reduce_interleaved", "reduce_sequential", "reduce_shuffle"),
    *("matmul", "mandelbrot", "bfs", "histogram", "printf", "race", "out_of_bounds"),
)


@dataclass(frozen=True)
class Example:
    name: str
    title: str
    teaches: str
    path: Path  # of its launch file, which may be read-only

    def read(self) -> LaunchFile:
        return read_launch_file(self.path)

    def copy_to(self, folder: Path) -> Path:
        """Copy its files for editing, and return the new launch file."""
        copies = {path: folder / path.name for path in (self.read().source, self.path)}
        for original, copy in copies.items():
            if copy.exists() and copy.read_bytes() != original.read_bytes():
                raise Error(f"{copy} exists already; choose another folder")
        folder.mkdir(parents=True, exist_ok=True)
        for original, copy in copies.items():
            shutil.copyfile(original, copy)
        return copies[self.path]


def find_example(name: str) -> Example:
    key = name.strip().lower().replace("-", "_")
    if key not in NAMES:
        raise Error(f"there is no example {name!r}; the examples are {', '.join(NAMES)}")
    launch_file = read_launch_file(path := FOLDER / f"{key}.toml")
    return Example(key, launch_file.title, launch_file.description, path)


def examples() -> list[Example]:
    return [find_example(name) for name in NAMES]
