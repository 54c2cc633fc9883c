"""Build a program from its sources. Objects and the executable are kept until a file that they read changes."""

import atexit
import contextlib
import hashlib
import json
import os
import re
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from pathlib import Path

from tracestudio.caching import entry_path, read_entry, write_entry
from tracestudio.cuda import nvcc
from tracestudio.cuda.toolkit import NEEDS_CURAND
from tracestudio.errors import Cancelled, Error
from tracestudio.paths import cache_folder
from tracestudio.progress import Progress, silent

SOURCE_SUFFIXES = (".cu", ".c", ".cc", ".cpp", ".cxx")
LINKED_SUFFIXES = (".o", ".a", ".so")
_KEPT_BUILDS = 300
_RECORD = ".record"
_ENVIRONMENT = ["CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH", "LIBRARY_PATH", "NVCC_CCBIN"]
_ENVIRONMENT += ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"]
_OWN_OPTIONS = re.compile(r"(-o|--output-file|-c|--compile|-dc|-ptx|--ptx|-E|-cubin|-fatbin|-run|--run)(=.*)?")
_SAME_IN_ANY_FOLDER = re.compile(r"(-[IL])?/[^,]*$|-[DOGgl]|-Wno-|-(arch|cudart|rdc|std)=")
_HINTS = {
    r"undefined reference to `cu[A-Z]": "The driver API (cuModuleLoad, cuLaunchKernel, ...) is not supported.",
    r"curand_kernel\.h: No such file": NEEDS_CURAND,
    r"(cu(blas|fft|sparse|solver|dnn)\w*|npp\w*|nccl)\.h: No such": "That library cannot run without a GPU.",
    r"undefined reference to `main'": "None of the files has a main.",
    r"Unresolved extern function": "Device code that calls across files needs -rdc=true.",
    r"surface is not a template": "Surface references are not supported; surface objects are.",
}


class BuildError(Error):
    """nvcc failed. The message has its log."""


def _stamps(paths: Sequence[str]) -> dict[str, list[int] | None]:
    stamps: dict[str, list[int] | None] = dict.fromkeys(paths)
    for path in stamps:
        with contextlib.suppress(OSError):
            status = Path(path).stat()
            stamps[path] = [status.st_ctime_ns, status.st_size]
    return stamps


def _headers(rule: str) -> list[str]:
    """The prerequisites of a Makefile rule."""
    words = re.findall(r"(?:\\.|[^\s\\])+", rule.partition(" : ")[2].replace("\\\n", " "))
    return [str(Path(word.replace("\\ ", " ")).absolute()) for word in words]


def _libraries(words: Sequence[str]) -> list[str]:
    """The files that a link may read, whether they exist or not."""
    text = "\n".join(words)
    folders, names = (re.findall(rf"^-{letter}[\n=]?(.+)", text, re.MULTILINE) for letter in "Ll")
    named = [Path(folder, f"lib{name}.a") for folder in folders for name in names]
    return [
        str(path.absolute()) for path in (*named, *(Path(word) for word in words if word.endswith(LINKED_SUFFIXES)))
    ]


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _writable(folder: Path) -> Path:
    """`folder`, or a temporary one if the cache cannot be written to."""
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK) or not folder.is_dir():
        folder = Path(tempfile.mkdtemp(prefix="tracestudio-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def _step(words: Sequence[str], name: str, compiles: bool, tick: Callable[[], None]) -> tuple[Path, list[str]]:
    """The file that nvcc makes from `words`, and the notes about it."""
    relative = not all(map(_SAME_IN_ANY_FOLDER.match, words))
    identity = [nvcc.toolkit(), words, name, relative and Path.cwd(), [os.environ.get(each) for each in _ENVIRONMENT]]
    folder = entry_path("programs", repr(identity))
    with contextlib.suppress(OSError, ValueError):
        record = json.loads(read_entry(folder / _RECORD) or b"")
        if _stamps(list(record["read"])) == record["read"] and _digest(folder / name) == record["made"]:
            with contextlib.suppress(OSError):
                folder.touch()
            return folder / name, record["notes"]
    folder = _writable(folder)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        made, rule = Path(scratch, name), Path(scratch, ".rule")
        began = Path(scratch).stat().st_ctime_ns
        ended = nvcc.run([*words, *(["-c", "-MD", "-MF", str(rule)] if compiles else []), "-o", str(made)], tick)
        if ended.status:
            log = (ended.output + ended.errors).strip()
            hints = [hint for symptom, hint in _HINTS.items() if re.search(symptom, log)]
            raise BuildError(
                "\n".join([f"nvcc could not {'compile' if compiles else 'link'} the program:", log, *hints])
            )
        read = _stamps(_headers(os.fsdecode(rule.read_bytes())) if compiles else _libraries(words))
        # A file that was saved during the build may or may not be in it.
        read = {path: None if stamp and stamp[0] > began else stamp for path, stamp in read.items()}
        record = {"read": read, "made": _digest(made), "notes": ended.notes}
        made.replace(folder / name)
        write_entry(folder / _RECORD, json.dumps(record).encode())
    _prune(cache_folder() / "programs")
    return folder / name, ended.notes


def _prune(folder: Path) -> None:
    with contextlib.suppress(OSError):  # another run may be pruning too
        builds = sorted(folder.iterdir(), key=lambda each: each.stat().st_mtime, reverse=True)
        for old in builds[_KEPT_BUILDS:]:
            if old.stat().st_mtime < time.time() - 3600:
                shutil.rmtree(old)


def build(
    files: Sequence[Path],
    options: Sequence[str] = (),
    architecture: int = 90,
    progress: Progress = silent,
    note: nvcc.Note = lambda text: None,
) -> Path:
    """The executable, which lies in the cache."""
    files = [file.absolute() for file in files]
    nvcc.check_names(files)
    if own := [word for word in options if _OWN_OPTIONS.fullmatch(word)]:
        raise Error(f"{own[0]} cannot be among a program's compiler options; `tracestudio nvcc` takes it")
    words = nvcc.adapt(options, architecture, note, machine_code=False)
    stopping = threading.Event()

    def compile_one(file: Path) -> tuple[Path, list[str]]:
        def tick() -> None:
            if stopping.is_set():
                raise Cancelled

        tick()
        if file.suffix.lower() not in SOURCE_SUFFIXES:
            return file, []
        language = ["-x", "cu"] * (file.suffix == ".CU")
        return _step(
            [*(word for word in words if not word.endswith(LINKED_SUFFIXES)), *language, str(file)],
            "object.o",
            True,
            tick,
        )

    with ThreadPoolExecutor(min(os.process_cpu_count() or 1, 8)) as pool:
        try:
            jobs = [pool.submit(compile_one, file) for file in files]
            while (state := wait(jobs, 0.1, FIRST_EXCEPTION)).not_done and not any(
                job.exception() for job in state.done
            ):
                progress(f"Building {files[0].name} with nvcc", len(state.done) / len(jobs) if len(jobs) > 1 else None)
            for job in state.done:
                job.result()
        finally:
            stopping.set()
    objects, notes = zip(*(job.result() for job in jobs), strict=True)
    for text in dict.fromkeys(text for each in notes for text in each):
        note(text)
    executable, told = _step([*map(str, objects), *words], files[0].stem, False, lambda: progress("Linking", None))
    for text in told:
        note(text)
    return executable
