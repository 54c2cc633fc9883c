"""Read MacSim's text files: kernel_config.txt, and each kernel's list of warps."""

import re
from dataclasses import dataclass
from pathlib import Path

from tracestudio.errors import SourceError
from tracestudio.io.macsim.formats import BLOCK_SHIFT, CONFIG, NVBIT, PTX, VERSION, Format
from tracestudio.io.text import read_text

_FORMATS = {"newptx": PTX, "ptx": PTX, "nvbit": NVBIT}
_MAX_WARPS_PER_BLOCK = 64


@dataclass
class KernelFiles:
    path: Path
    format: Format
    name: str
    ids: list[int]  # of its warps, ascending

    def warp_file(self, warp_id: int) -> Path:
        return self.path.with_name(f"{self.path.stem}_{warp_id}.raw")


def is_macsim(path: Path) -> bool:
    if path.is_dir() or path.name == CONFIG:
        return True
    try:
        with path.open("rb") as file:
            words = file.read(64).decode("utf-8-sig", "replace").lower().split()
    except OSError:
        return False
    return bool(words) and words[0] in _FORMATS


def _words(path: Path) -> tuple[str, list[str]]:
    """The file's type, and its words after the version."""
    kind, version, *rest = [*read_text(path).split(), "", ""]
    if kind.lower() not in _FORMATS:
        raise SourceError(f"a MacSim GPU trace begins with newptx or nvbit, not with {kind[:20]!r}", str(path))
    if version != VERSION:
        raise SourceError(
            f"it has MacSim's trace version {version[:20] or 'missing'}, and only {VERSION} is read", str(path)
        )
    return kind.lower(), [word for word in rest if word]


def _kernel(path: Path, names: dict[str, str]) -> KernelFiles:
    kind, words = _words(path)
    if not all(word.isdecimal() and len(word) < 11 for word in words):
        raise SourceError("its list of warps must hold only whole numbers", str(path))
    count, *pairs = [int(word) for word in words[kind != "ptx" :]] or [0]
    ids = sorted(set(pairs[::2]))
    if not count or len(pairs) != 2 * count or len(ids) != count:
        raise SourceError(
            f"it declares {count:,} warps, and lists {len(pairs[1::2]):,}, {len(ids):,} distinct", str(path)
        )
    if ids[-1] >> 32 or max(each % (1 << BLOCK_SHIFT) for each in ids) >= _MAX_WARPS_PER_BLOCK:
        raise SourceError(f"a block is past 65,535 or has more than {_MAX_WARPS_PER_BLOCK} warps", str(path))
    folder = path.absolute().parent.name
    return KernelFiles(path, _FORMATS[kind], names.get(folder) or re.sub(r"(?<=.)_\d+$", "", folder), ids)


def read_kernels(path: Path) -> list[KernelFiles]:
    """`path` is kernel_config.txt, its folder, or one kernel's file."""
    if path.is_dir() and not (path := path / CONFIG).exists():
        raise SourceError(f"this folder has no {CONFIG}, so it is no whole MacSim trace", str(path.parent))
    _, words = _words(path)
    if words[:1] != ["-1"]:
        return [_kernel(path, {})]
    listed = path.with_name("kernel_names.txt")
    names = dict(re.findall(r"^(\S+) name: (\S+)", read_text(listed), re.MULTILINE)) if listed.is_file() else {}
    # Only the last two parts of a path count. A line may hold spaces before them.
    entries = [parts[-2:] for word in words[1:] if (parts := re.split(r"[/\\]", word))[-1].lower().endswith(".txt")]
    if not entries or any(len(parts) < 2 or parts[0] in ("", "..") for parts in entries):
        raise SourceError("it must list each kernel as ./FOLDER/NAME.txt", str(path))
    return [_kernel(path.parent.joinpath(*parts), names) for parts in entries]
