"""The folder that an export goes to: what may be replaced in it, and how an export appears there only when whole."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from tracestudio.errors import Error
from tracestudio.io.macsim.formats import CONFIG

FIXED_FILES = CONFIG, "params.in", "trace_file_list"
_UNFINISHED = "unfinished-export-"
_MOST_NAMED = 3


class Occupied(Error):
    """An export would replace files, and was not asked to."""


def check_free(folder: Path, names: Iterable[str] = FIXED_FILES) -> None:
    if taken := [name for name in names if os.path.lexists(folder / name)]:
        named = ", ".join(taken[:_MOST_NAMED]) + ", ..." * (len(taken) > _MOST_NAMED)
        raise Occupied(f"{folder} already holds {named}; choose another folder, or allow it with --overwrite")


def check_room(folder: Path, size: int, files: int) -> None:
    existing = next(each for each in (folder.absolute(), *folder.absolute().parents) if each.exists())
    if not existing.is_dir():
        raise Error(f"cannot export to {folder}, since {existing} is a file")
    advice = "export fewer launches or a sample of the blocks, or choose another disk"
    if hasattr(os, "statvfs"):
        disk = os.statvfs(existing)
        size = max(size, files * disk.f_frsize)
        if disk.f_files and files > disk.f_favail:
            raise Error(f"the export has {files:,} files, and the disk has room for {disk.f_favail:,}; {advice}")
    if size > (free := shutil.disk_usage(existing).free):
        raise Error(f"the export needs about {size / 1e6:,.0f} MB, and the disk has {free / 1e6:,.0f} MB; {advice}")


def _remove_abandoned(folder: Path) -> None:
    """What killed exports left."""
    for each in folder.glob(f"{_UNFINISHED}*") if os.name == "posix" else ():
        try:
            os.kill(int(each.name.removeprefix(_UNFINISHED)), 0)
        except ProcessLookupError:
            shutil.rmtree(each, ignore_errors=True)
        except ValueError, OverflowError, PermissionError:
            continue


def _remove_kernel(folder: Path, name: str) -> None:
    """Remove a kernel's trace files, and its folder if nothing else is in it."""
    ours = re.compile(rf"{re.escape(name)}(_\d+\.raw|_info\.txt|\.txt)")
    with contextlib.suppress(OSError):
        for file in [each for each in os.scandir(folder) if ours.fullmatch(each.name)]:
            Path(file.path).unlink()
        folder.rmdir()


def _move_in(draft: Path, folder: Path) -> None:
    if (config := folder / CONFIG).exists():
        listed = [Path(word) for word in config.read_text(errors="replace").split()[3:]]
        config.unlink()
        for kernel in listed:
            if kernel.parent.name not in ("", ".."):
                _remove_kernel(folder / kernel.parent.name, kernel.stem)
    for each in sorted(draft.iterdir(), key=lambda each: each.name == CONFIG):
        if each.is_dir() and (folder / each.name).is_dir():
            for file in each.iterdir():
                file.replace(folder / each.name / file.name)
        else:
            each.replace(folder / each.name)


@contextlib.contextmanager
def drafting(folder: Path, overwrite: bool) -> Iterator[Path]:
    """A folder to write into. Its content moves to `folder` at the end, kernel_config.txt last."""
    created, draft = not folder.exists(), folder / f"{_UNFINISHED}{os.getpid()}"
    folder.mkdir(parents=True, exist_ok=True)
    _remove_abandoned(folder)
    draft.mkdir()
    try:
        yield draft
        if not overwrite:
            check_free(folder, [each.name for each in draft.iterdir()])
        _move_in(draft, folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        if created and not any(folder.iterdir()):
            folder.rmdir()
