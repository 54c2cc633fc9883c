"""Describe a program for the trace: the static instruction table, with source lines."""

from pathlib import Path, PurePath

from tracestudio.engine.program import Program, Step
from tracestudio.ptx.model import Address, Compound, Immediate, Instruction, Location, Module, Operand, Register
from tracestudio.ptx.types import TYPES
from tracestudio.trace.code import Code, StaticInstruction

_MAX_SOURCE_BYTES = 4 << 20
_SOURCE_SUFFIXES = {".cu", ".cuh", ".h", ".hh", ".hpp", ".hxx", ".c", ".cc", ".cpp", ".cxx", ".inl", ".inc", ".py"}


def _operand_text(operand: Operand) -> str:
    if isinstance(operand, Immediate):
        return f"{operand.value:.9g}" if operand.single_bits is not None else str(operand.value)
    if isinstance(operand, Address):
        parts = [_operand_text(operand.base) + (f"{operand.offset:+}" if operand.offset else "")]
        return f"[{', '.join(parts + [_operand_text(each) for each in operand.rest])}]"
    if isinstance(operand, Compound):
        items = map(_operand_text, operand.items)
        return (
            "|".join(items)
            if operand.bracket == "|"
            else {"{": "{%s}", "(": "(%s)"}[operand.bracket] % ", ".join(items)
        )
    name = operand.sign + operand.name.partition("#")[0]
    if isinstance(operand, Register):
        return f"{name}.{operand.selector}" if operand.selector else name
    return f"{name}{operand.offset:+}" if operand.offset else name


def text_of(instruction: Instruction) -> str:
    guard = f"@{_operand_text(instruction.guard)} " if instruction.guard else ""
    return f"{guard}{instruction.mnemonic} {', '.join(map(_operand_text, instruction.operands))}".rstrip()


def is_users_file(file: str, kernels_file: str) -> bool:
    """A .cu file, or a file beside the one that holds the kernel."""
    path, folder = PurePath(file), PurePath(kernels_file).parent
    nearby = folder.name and path.is_relative_to(folder) and "site-packages" not in path.relative_to(folder).parts
    return bool(file == kernels_file or path.suffix == ".cu" or nearby)


def users_location(location: Location, module: Module) -> Location:
    """The innermost place of an inlining chain that is the user's code."""
    chain = [location]
    while chain[-1].inlined_at:
        chain.append(chain[-1].inlined_at)
    files = [module.files.get(place.file, "") for place in chain]
    own = (place for place, file in zip(chain, files, strict=True) if place.line and is_users_file(file, files[-1]))
    return next(own, chain[-1])


def source_text(name: str, module: Module) -> str | None:
    """Look where the PTX says, then beside the PTX. Only source files are read, since the text goes into the trace."""
    for path in (Path(module.name).parent / name, Path(module.name).parent / PurePath(name).name):
        try:
            if path.suffix.lower() in _SOURCE_SUFFIXES and path.is_file() and path.stat().st_size <= _MAX_SOURCE_BYTES:
                return path.read_text(encoding="utf-8-sig", errors="replace")
        except OSError, ValueError:
            continue
    return None


def _describe(program: Program, pc: int, step: Step, file: str, line: int) -> StaticInstruction:
    instruction, block = step.instruction, program.blocks[step.block]
    entry = program.entries[step.callee] if step.callee >= 0 else -1
    return StaticInstruction(
        text=text_of(instruction),
        opcode=instruction.opcode,
        modifiers=instruction.modifiers,
        types=tuple(modifier for modifier in instruction.modifiers if modifier in TYPES),
        function=step.unit.function.name,
        block=step.block,
        ptx_line=instruction.line,
        file=file,
        line=line or instruction.line,
        reads=tuple(step.reads),
        writes=tuple(step.writes),
        specials=tuple(leaf.name for leaf in step.operation.leaves() if leaf.kind == "special")
        if step.operation
        else (),
        guard=step.guard.number if step.guard else -1,
        targets=(entry,) if entry >= 0 else tuple(step.targets),
        reconvergence=max(block.join, -1) if step.targets else -1,
        successors=tuple(program.blocks[each].start for each in block.successors) if pc + 1 == block.end else (),
    )


def describe(program: Program) -> Code:
    links, module = program.links, program.links.image.module
    places: dict[Location, Location] = {}
    instructions, file, line = [], "", 0
    for pc, step in enumerate(program.steps):
        if pc in program.entries:
            file, line = "", 0
        if location := step.instruction.location:
            place = places.get(location) or places.setdefault(location, users_location(location, module))
            if place.line and place.file in module.files:  # line 0 marks code that the compiler moved or merged
                file, line = module.files[place.file], place.line
        instructions.append(_describe(program, pc, step, file, line))
    texts = {name: source_text(name, module) for name in dict.fromkeys(each.file for each in instructions) if name}
    kernel = links.units[0]
    return Code(
        kernel=kernel.function.name,
        module=module.name,
        ptx=module.text,
        instructions=instructions,
        registers=[
            (name.partition("#")[0], type.name)
            for name, type in zip(links.registers.names, links.registers.types, strict=True)
        ],
        sources={name: text for name, text in texts.items() if text is not None},
        shared_variables=links.shared_variables,
        static_shared_bytes=links.static_shared_bytes,
        local_bytes=sum(each.size for each in kernel.variables.values() if each.space == "local"),
        parameters={each.name: (links.parameters[each.name], each.size) for each in kernel.function.parameters},
    )
