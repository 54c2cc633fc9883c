"""How tips, labels and the inspector name things."""

from pathlib import PureWindowsPath

from tracestudio.gui.views.drawing.chart import count
from tracestudio.trace.columns import Space
from tracestudio.trace.findings import Dim3
from tracestudio.trace.launch import Launch, unravel
from tracestudio.trace.names import variable_name
from tracestudio.trace.summary import requests
from tracestudio.trace.summary.addresses import AddressMap, Band, key_of
from tracestudio.trace.summary.explorer import Request


def coordinates(place: Dim3, shape: Dim3) -> str:
    """Without the dimensions that the shape does not use."""
    used = 3 if shape[2] > 1 else 2 if shape[1] > 1 else 1
    return f"{place[0]:,}" if used == 1 else f"({', '.join(map(str, place[:used]))})"


def block_name(launch: Launch, block: int) -> str:
    return coordinates(unravel(block, launch.grid), launch.grid)


def warp_name(launch: Launch, warp: int) -> str:
    block, place = divmod(warp, launch.warps_per_block)
    return f"Block {block_name(launch, block)}, warp {place}"


def line_name(file: str, line: int) -> str:
    return f"{PureWindowsPath(file).name}:{line}" if file else f"PTX line {line}"


def source_text(launch: Launch, file: str, line: int) -> str:
    text = launch.code.sources.get(file, "") if file else launch.code.ptx
    lines = text.split("\n", line)
    return " ".join(lines[line - 1].split())[:200] if 0 < line <= len(lines) else ""


def instruction_text(launch: Launch, instruction: int) -> str:
    return " ".join(launch.code.instructions[instruction].text.split())


def instruction_lines(launch: Launch, instruction: int) -> str:
    """Its PTX, and under it its source."""
    static = launch.code.instructions[instruction]
    source = source_text(launch, static.file, static.line) if static.file else ""
    return f"{instruction_text(launch, instruction)}\n{line_name(static.file, static.line)}  {source}".rstrip()


def band_name(band: Band) -> str:
    return variable_name(band.name)


def band_title(band: Band) -> str:
    return f"{band_name(band)} ({band.space.name.lower()})"


def address_name(addresses: AddressMap, space: int, address: int) -> str:
    """Such as "matrix + 4,096"."""
    if (number := addresses.band_of(key := key_of(space, address))) is None:
        return f"{address:#x}"
    return f"{band_name(addresses.bands[number])} + {key - addresses.bands[number].origin:,}"


def request_name(request: Request) -> str:
    return f"{request.space.name.title()} {request.kind.name.lower()}, {count(request.size, 'byte')} a lane"


def request_verdict(request: Request) -> str:
    cost, needed, unit = requests.cost(request)
    if cost <= needed:
        return f"{count(cost, unit)}: {'no bank conflict' if request.space == Space.SHARED else 'none wasted'}"
    stride = requests.stride(request)
    return f"{count(cost, unit)} where {needed} would do" + (
        f": lanes are {abs(stride):,} bytes apart" if stride else ""
    )
