"""Lower the instructions that the scheduler executes itself: branches, calls, returns and block barriers."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from tracestudio.engine.binding import Leaf, bind_scalar, constant_leaf
from tracestudio.engine.hostcalls import HOST_FUNCTIONS
from tracestudio.engine.layout import MAX_CALL_BYTES, BarrierMode, Control, Place
from tracestudio.engine.linking import Unit, call_target
from tracestudio.engine.program import ControlOperand, Step
from tracestudio.ptx.model import Compound, Immediate, Operand, Register, Symbol, Variable
from tracestudio.ptx.types import PRED, U32, Type


def _label(step: Step, name: str, start: int) -> int:
    labels = step.unit.function.body.labels
    if name not in labels:
        raise ValueError(f"there is no label {name}")
    return start + labels[name]


def _operands(step: Step, *counts: int) -> tuple[Operand, ...]:
    if len(step.instruction.operands) not in counts:
        raise ValueError("wrong number of operands")
    return step.instruction.operands


def _name(operand: Operand) -> str:
    if not isinstance(operand, Symbol):
        raise ValueError("expected a label")
    return operand.name


def _value(operand: Operand, type: Type | None, unit: Unit) -> Leaf:
    leaf = bind_scalar(operand, type, unit)
    if leaf.kind not in ("register", "constant") or leaf.offset:
        raise ValueError("expected a register or a constant")
    return leaf


def _branch(step: Step, start: int) -> None:
    step.control, step.targets = Control.BRANCH, [_label(step, _name(_operands(step, 1)[0]), start)]


def _indexed_branch(step: Step, start: int) -> None:
    index, table = _operands(step, 2)
    labels = step.unit.function.body.target_lists.get(_name(table))
    if not labels:
        raise ValueError(f"{_name(table)} is not a .branchtargets list")
    step.control, step.operands = Control.INDEXED_BRANCH, [_value(index, U32, step.unit)]
    step.targets = [_label(step, label, start) for label in labels]


def _return(step: Step, start: int) -> None:
    _operands(step, 0)
    function = step.unit.function
    step.control = Control.EXIT if function.is_kernel or step.instruction.opcode == "exit" else Control.RETURN
    if step.control == Control.RETURN:
        step.arguments = signature(step.unit, function.returns)


def signature(unit: Unit, variables: Sequence[Variable]) -> list[ControlOperand]:
    """Where a function's own parameters or return values live."""
    return [
        _passed(Register(each.name, each.type) if each.space == "reg" else Symbol(each.name), each, unit)
        for each in _scalars(variables)
    ]


def _scalars(variables: Sequence[Variable]) -> list[Variable]:
    """A vector register is passed as its elements."""
    return [
        replace(each, name=f"{each.name}.{index}", vector=1) if each.space == "reg" and each.vector > 1 else each
        for each in variables
        for index in range(each.vector if each.space == "reg" else 1)
    ]


def _listed(operands: Sequence[Operand]) -> list[Operand]:
    """The items of a call's list, if `operands` hold one."""
    items = next((each.items for each in operands if isinstance(each, Compound)), ())
    return [element for item in items for element in (item.items if isinstance(item, Compound) else [item])]


def _passed(operand: Operand, formal: Variable | None, unit: Unit) -> ControlOperand:
    if isinstance(operand, Symbol) and operand.name in unit.frame:
        return Place.FRAME, unit.frame[operand.name], unit.variables[operand.name].size
    return _value(operand, None if isinstance(operand, Register) or formal is None else formal.type, unit)


def size_of(operand: ControlOperand) -> int:
    return operand.stored.bytes if isinstance(operand, Leaf) else operand[2]


def _call(step: Step, start: int) -> None:
    unit, operands, target = step.unit, step.instruction.operands, call_target(step.instruction)
    if target is None:
        raise ValueError("it names no function")
    position = operands.index(target)
    results, arguments = _listed(operands[:position]), _listed(operands[position:])
    formal_arguments: Sequence[Variable | None] = [None] * len(arguments)
    step.control = Control.CALL
    if isinstance(target, Symbol):
        step.callee = unit.links.numbers.get(target.name, -1)
        callee = unit.links.units[step.callee].function
        if target.name.startswith(("__cuda_syscall_cnp", "__cudaCDP", "cudaLaunchDevice", "cudaGetParameterBuffer")):
            raise ValueError("launches from kernels (dynamic parallelism) are not supported")
        if step.callee <= 0 or not (callee.parse_body or callee.name in HOST_FUNCTIONS):
            raise ValueError(f"the function {target.name} is not defined in this module")
        formal_arguments = _scalars(callee.parameters)
        if len(arguments) != len(formal_arguments) or len(results) > len(_scalars(callee.returns)):
            raise ValueError(
                f"{callee.name} takes {len(callee.parameters)} arguments and returns {len(callee.returns)}"
            )
    else:
        step.operands = [_value(target, None, unit)]
    step.arguments = [_passed(each, formal, unit) for each, formal in zip(arguments, formal_arguments, strict=True)]
    step.results = [_passed(each, None, unit) for each in results if not isinstance(each, Immediate)]
    for actual, formal in zip(step.arguments, formal_arguments, strict=True):
        if formal and size_of(actual) != formal.size:
            raise ValueError(f"{formal.name} has {formal.size} bytes, but its argument has {size_of(actual)}")


def _barrier(step: Step, start: int) -> None:
    modifiers, unit = step.instruction.modifiers, step.unit
    mode = next(
        (BarrierMode[each.upper()] for each in modifiers if each.upper() in BarrierMode.__members__), BarrierMode.SYNC
    )
    step.control, step.barrier_mode = Control.BARRIER, mode
    vote = nothing = constant_leaf(0, U32)
    if mode >= BarrierMode.POPC:
        result, *places, predicate = _operands(step, 3, 4)
        vote, step.results = (
            _value(predicate, PRED, unit),
            [_value(result, U32 if mode == BarrierMode.POPC else PRED, unit)],
        )
        if not isinstance(result, Register) or result.type.bits > 32:
            raise ValueError("its destination must be a 32-bit or predicate register")
    else:
        places = list(_operands(step, 1, 2))
    number, threads, *_ = *(_value(place, U32, unit) for place in places), nothing
    step.operands = [number, threads, vote]


_BARRIER = r"bar(rier)?(\.cta)?(\.sync|\.arrive|\.red\.(popc|and|or))?(\.aligned)?(\.u32|\.pred)?"
FORMS: dict[str, Callable[[Step, int], None]] = {
    r"bra(\.uni)?": _branch,
    r"brx(\.uni)?\.idx(\.uni)?": _indexed_branch,
    r"call(\.uni)?": _call,
    r"ret(\.uni)?|exit": _return,
    _BARRIER: _barrier,
}
_OPCODES = {"bra", "brx", "call", "ret", "exit", "bar", "barrier"}


def lower(step: Step, start: int) -> bool:
    """Fill in `step` if it is a control instruction of the function that begins at pc `start`."""
    if step.instruction.opcode not in _OPCODES:
        return False
    for form, fill in FORMS.items():
        if re.fullmatch(form, step.instruction.mnemonic):
            fill(step, start)
            if max(sum(size_of(each) + 4 for each in side) for side in (step.arguments, step.results)) > MAX_CALL_BYTES:
                raise ValueError(f"a call can pass at most {MAX_CALL_BYTES:,} bytes each way")
            for operands, registers in ((step.operands + step.arguments, step.reads), (step.results, step.writes)):
                registers += [each.number for each in operands if isinstance(each, Leaf) and each.kind == "register"]
            return True
    return False
