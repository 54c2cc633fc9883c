"""Write a file so that an earlier one of its name survives any failure."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from tracestudio.errors import Error


def cannot_write(path: Path, error: OSError) -> Error:
    return Error(f"cannot write {path}: {error.strerror or error}")


def _nameless(folder: Path) -> int | None:
    """A file that even kill -9 does not leave behind, where the system has such files."""
    try:
        return os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666)
    except AttributeError, OSError:
        return None


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A new file, which takes `path`'s place when the block ends without an error."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".tracestudio-{secrets.token_hex(4)}.part")
    try:
        if path.exists() and not path.is_file():  # a pipe or a device is written to, never replaced
            with path.open("wb") as stream:
                yield stream
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        descriptor = _nameless(target.parent)
        try:
            with draft.open("x+b") if descriptor is None else os.fdopen(descriptor, "r+b") as file:
                yield file
                file.flush()
                if target.exists():
                    os.fsync(file.fileno())
                if descriptor is not None:
                    # Any `src_dir_fd` makes Python call linkat, which follows the link; the absolute path ignores it.
                    os.link(f"/proc/self/fd/{descriptor}", draft, src_dir_fd=descriptor)
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise cannot_write(path, error) from None
