"""The nvcc options that bear on a kernel's PTX. Opening a file compiles it, so none that could run a program passes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tracestudio.errors import Error

# By each spelling, the long name that NVRTC and nvcc both take.
_WITH_VALUE = {
    **{name: name for name in ("std", "fmad", "ftz", "prec-div", "prec-sqrt", "maxrregcount", "dopt")},
    **{name: name for name in ("diag-suppress", "diag-warn", "diag-error")},
    **dict.fromkeys(("I", "include-path", "isystem"), "include-path"),
    **dict.fromkeys(("D", "define-macro"), "define-macro"),
    **dict.fromkeys(("U", "undefine-macro"), "undefine-macro"),
    **dict.fromkeys(("include", "pre-include"), "pre-include"),
    **dict.fromkeys(("arch", "gpu-architecture", "gencode", "generate-code"), "gpu-architecture"),
    **dict.fromkeys(("rdc", "relocatable-device-code"), "relocatable-device-code"),
}
_SWITCHES = {
    **{name: name for name in ("use_fast_math", "restrict", "extra-device-vectorization", "device-int128")},
    **{name: name for name in ("expt-relaxed-constexpr", "extended-lambda")},
    **dict.fromkeys(("G", "device-debug"), "device-debug"),
    **dict.fromkeys(("w", "disable-warnings"), "disable-warnings"),
    "expt-extended-lambda": "extended-lambda",
}
# These concern host code, machine code or linking, or are always on.
_IDLE_WITH_VALUE = {"O", "optimize", "l", "library", "L", "library-path", "Xptxas", "ptxas-options", "code", "gpu-code"}
_IDLE_WITH_VALUE |= {"Xcompiler", "compiler-options", "Xlinker", "linker-options", "cudart", "default-stream"}
_IDLE_SWITCHES = {"g", "debug", "lineinfo", "generate-line-info", "ptx", "m64", "Wno-deprecated-gpu-targets"}
_JOINED = re.compile(r"-[IDUOlL].")  # as in -O3


@dataclass
class Flags:
    architecture: int
    suffix: str = ""  # the a of sm_90a
    includes: list[Path] = field(default_factory=list)
    preincludes: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)  # as --name or --name=value

    def for_compiler(self, architectures: Sequence[int]) -> list[str]:
        """For the newest target that the device runs, or the compiler's oldest if the device is older still."""
        nearest = max((each for each in architectures if each <= self.architecture), default=min(architectures))
        return [
            f"--gpu-architecture=compute_{nearest}{self.suffix * (nearest == self.architecture)}",
            *(f"--pre-include={name}" for name in self.preincludes),
            *self.others,
            *["--generate-line-info"] * ("--device-debug" not in self.others),
        ]


def length_of_option(word: str) -> int:
    """How many words the nvcc option that begins with `word` has; 0 if it is not a known one."""
    name, equals, _ = word.lstrip("-").partition("=")
    if word.startswith("-") and (name in _WITH_VALUE or name in _IDLE_WITH_VALUE):
        return 1 if equals else 2
    return int(bool(_JOINED.match(word)) or (word.startswith("-") and name in _SWITCHES.keys() | _IDLE_SWITCHES))


def parse_flags(words: Sequence[str], architecture: int) -> Flags:
    flags, rest = Flags(architecture), iter(words)
    for word in rest:
        name, equals, value = word.lstrip("-").partition("=")
        if name not in _WITH_VALUE.keys() | _IDLE_WITH_VALUE | _IDLE_SWITCHES and _JOINED.match(word):
            name, equals, value = word[1], "=", word[2:].removeprefix("=").strip()
        if word.startswith("-") and (name in _WITH_VALUE or name in _IDLE_WITH_VALUE):
            if not (value := value if equals else next(rest, "")):
                raise Error(f"the compiler option {word} needs a value")
            if name in _WITH_VALUE:
                _add(flags, _WITH_VALUE[name], value)
        elif word.startswith("-") and name in _SWITCHES:
            flags.others += {f"--{_SWITCHES[name]}"} - set(flags.others)
        elif name not in _IDLE_SWITCHES:
            known = ", ".join(f"--{each}" for each in dict.fromkeys([*_WITH_VALUE.values(), *_SWITCHES.values()]))
            raise Error(f"{word!r} is not a compiler option for kernels; those are {known}, and their short forms")
    return flags


def _add(flags: Flags, name: str, value: str) -> None:
    if name == "include-path":
        flags.includes.append(Path(value).absolute())
    elif name == "pre-include":
        flags.preincludes.append(str(Path(value).absolute()) if Path(value).is_file() else value)
    elif name != "gpu-architecture":
        flags.others.append(f"--{name}={value}")
    elif target := re.search(r"(?:sm|compute)_(\d+)([af]?)", value):
        flags.architecture, flags.suffix = int(target[1]), target[2]
    elif value not in ("native", "all", "all-major"):
        raise Error(f"{value!r} is not an architecture, such as sm_90")
