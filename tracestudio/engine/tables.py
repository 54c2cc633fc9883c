"""A program as the arrays that the scheduler reads."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.engine import layout
from tracestudio.engine.binding import Leaf
from tracestudio.engine.codegen.affine import wrap
from tracestudio.engine.control import signature, size_of
from tracestudio.engine.layout import Control, Place
from tracestudio.engine.memory import host_address
from tracestudio.engine.program import ControlOperand, Program, Step
from tracestudio.ptx import flow
from tracestudio.trace.columns import FULL_MASK, LANES


def _array(rows: list[dict[str, int]], dtype: np.dtype) -> NDArray[Any]:
    array = np.zeros(max(len(rows), 1), dtype)
    for name in {name for row in rows for name in row}:
        array[name] = [row.get(name, 0) for row in rows]
    return array


class Tables:
    def __init__(self, program: Program, reconvergence: str) -> None:
        self._program, self._registers, links = program, program.links.registers, program.links
        self._operands: list[dict[str, int]] = []
        self._calls: list[dict[str, int]] = []
        self._lists: list[int] = []  # handlers' operands, and the targets of brx
        steps = [self._step(pc, step, reconvergence == "ipdom") for pc, step in enumerate(program.steps)]
        functions = [self._function(number) for number in range(len(links.units))]
        # Registers that can be read before they are written start as 0, so that every run is the same.
        unset = [
            register
            for pc in program.entries
            if pc >= 0
            for register in flow.members(program.blocks[program.steps[pc].block].live_in)
        ]
        self.cleared, self.cleared_count = self._add_registers(unset), len(unset)
        self.steps, self.functions = _array(steps, layout.STEP), _array(functions, layout.FUNCTION)
        self.operands, self.calls = _array(self._operands, layout.OPERAND), _array(self._calls, layout.CALL)
        passed = [
            sum(size_of(each) + 4 for each in side) for step in program.steps for side in (step.arguments, step.results)
        ]
        self.call_bytes = max(passed + [row.get("parameter_bytes", 0) for row in functions]) + 8
        self.call_staging = np.zeros(LANES * self.call_bytes, np.uint8)
        self.lists = np.array([*self._lists, 0], np.int64)
        self.steps["operands"] = host_address(self.lists) + 8 * self.steps["operands"]
        self.function_numbers = np.full(len(links.image.function_numbers), -1, np.int64)
        for number in links.pointer_targets:
            self.function_numbers[links.image.function_numbers[links.units[number].function.name]] = number

    def _add(self, operands: Iterable[ControlOperand]) -> int:
        start = len(self._operands)
        for operand in operands:
            if not isinstance(operand, Leaf):
                self._operands.append(dict(zip(("place", "value", "size"), operand, strict=True)))
            elif operand.kind == "register":
                self._add_registers([operand.number])
                self._operands[-1]["flip"] = FULL_MASK * (operand.sign == "!")
            else:
                self._operands.append(
                    {"place": Place.CONSTANT, "value": wrap(operand.number, 64), "size": min(8, operand.type.bytes)}
                )
        return start

    def _add_registers(self, registers: list[int]) -> int:
        offsets, types = self._registers.offsets, self._registers.types
        self._operands += [
            {"place": Place.REGISTER, "value": offsets[r], "size": types[r].bytes, "register": r} for r in registers
        ]
        return len(self._operands) - len(registers)

    def _packed_bytes(self, start: int) -> int:
        """Of the operands that were added last."""
        return sum(operand["size"] or 4 for operand in self._operands[start:])

    def _function(self, number: int) -> dict[str, int]:
        unit = self._program.links.units[number]
        row = {
            "entry": self._program.entries[number],
            "frame_bytes": unit.frame_bytes,
            "alignment": unit.frame_alignment,
        }
        if not unit.function.is_kernel:
            parameters, returns = signature(unit, unit.function.parameters), signature(unit, unit.function.returns)
            row |= {"parameters": self._add(parameters), "parameter_count": len(parameters)}
            row["parameter_bytes"] = self._packed_bytes(row["parameters"])
            row |= {"returns": self._add(returns), "return_count": len(returns)}
        return row

    def _call(self, step: Step) -> int:
        saved = flow.members(step.saved)
        row = {"callee": step.callee, "pointer": self._add(step.operands), "frame_bytes": step.unit.frame_bytes}
        row |= {"arguments": self._add(step.arguments), "argument_count": len(step.arguments)}
        row["argument_bytes"] = self._packed_bytes(row["arguments"])
        row |= {"results": self._add(step.results), "result_count": len(step.results)}
        row |= {"saved": self._add_registers(saved), "saved_count": len(saved)}
        self._calls.append(row | {"saved_bytes": self._packed_bytes(row["saved"])})
        return len(self._calls) - 1

    def _step(self, pc: int, step: Step, joins_at_ipdom: bool) -> dict[str, int]:
        block, offsets = self._program.blocks[step.block], self._registers.offsets
        at_end = layout.NO_JOIN if step.unit.function.is_kernel else layout.JOIN_AT_RETURN
        row = {
            "control": step.control,
            "guard": offsets[step.guard.number] if step.guard else -1,
            "guard_flip": FULL_MASK * bool(step.guard and step.guard.sign),
            "ends_run": step.ends_run,
            "starts_block": pc == block.start,
            "block_length": block.end - block.start,
            "run_first": step.run_first,
            "join": block.join if joins_at_ipdom else at_end,
            "priority": block.priority,
        }
        if step.operation and step.handler:
            row |= {"handler": step.handler.address, "operands": len(self._lists)}
            self._lists += [
                offsets[leaf.number] if leaf.kind == "register" else wrap(leaf.number, 64)
                for leaf in step.operation.leaves()
            ]
            row |= {"written_start": self._add_registers(step.writes), "written_count": len(step.writes)}
        elif step.control == Control.CALL:
            row["target"] = self._call(step)
        elif step.control == Control.RETURN:
            row["target"] = self._program.links.numbers[step.unit.function.name]
        elif step.control == Control.BARRIER:
            row |= {"list_start": self._add(step.operands + step.results), "mode": step.barrier_mode}
        elif step.control == Control.INDEXED_BRANCH:
            row |= {"target": self._add(step.operands), "list_start": len(self._lists), "list_count": len(step.targets)}
            self._lists += step.targets
        elif step.targets:
            row["target"] = step.targets[0]
        if step.loop:
            live = flow.members(step.loop.live)
            row |= {"list_start": self._add_registers(live), "list_count": len(live)}
            row |= {"mode": step.loop.is_pure, "loop_length": step.loop.length, "is_waiting": step.loop.is_waiting}
        return row
