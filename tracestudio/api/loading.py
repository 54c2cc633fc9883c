"""Load a module from a file."""

from __future__ import annotations

import os
from pathlib import Path

from tracestudio.api.module import Module
from tracestudio.io.text import read_text
from tracestudio.ptx.parser import parse_module


def load(path: str | os.PathLike[str]) -> Module:
    return Module(parse_module(read_text(Path(path)), str(path)))
