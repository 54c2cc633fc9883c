"""Read the text files that people write."""

import tomllib
from pathlib import Path
from typing import Any

import tomli_w

from tracestudio.errors import SourceError
from tracestudio.io.replacing import replacing


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise SourceError(f"cannot read it: {error.strerror}", str(path)) from None


def read_toml(path: Path, newest_format: int) -> dict[str, Any]:
    """A TOML file's content, less its `format` key, which may be left out."""
    try:
        content = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise SourceError(f"this is not valid TOML: {error}", str(path)) from None
    except RecursionError, ValueError:
        raise SourceError("this TOML is nested too deeply, or has too long a number", str(path)) from None
    version = content.pop("format", newest_format)
    if str(version) not in map(str, range(1, newest_format + 1)):
        raise SourceError(f"it has format {version}, and this TraceStudio reads up to {newest_format}", str(path))
    return content


def write_toml(path: Path, content: dict[str, Any], format: int) -> None:
    with replacing(path) as file:
        tomli_w.dump({"format": format, **content}, file)
