"""Entries of the cache folder. A damaged one counts as missing, and several instances can write at once."""

import contextlib
import hashlib
import tempfile
from pathlib import Path

from tracestudio.paths import cache_folder

_CHECKSUM_BYTES = 32


def entry_path(kind: str, identity: str) -> Path:
    """`identity` holds all that the content depends on."""
    return cache_folder() / kind / hashlib.sha256(identity.encode(errors="surrogatepass")).hexdigest()[:32]


def read_entry(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    content = stored[_CHECKSUM_BYTES:]
    return content if hashlib.sha256(content).digest() == stored[:_CHECKSUM_BYTES] else None


def write_entry(path: Path, content: bytes) -> None:
    with contextlib.suppress(OSError):  # without a cache all still works, only slower
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            Path(scratch, path.name).write_bytes(hashlib.sha256(content).digest() + content)
            Path(scratch, path.name).replace(path)
