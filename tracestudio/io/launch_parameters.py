"""`${...}` in a launch file: arithmetic on its `[parameters]`, so that one number sets a size everywhere."""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

from tracestudio.errors import Error

_PLACEHOLDER = re.compile(r"\$(\$?)\{([^{}]*)\}")
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {"ceil": math.ceil, "floor": math.floor, "min": min, "max": max}


def _evaluate(node: ast.expr, parameters: Mapping[str, Any]) -> Any:
    match node:
        case ast.Constant(int() | float() as number):
            return number
        case ast.Name(name):
            if name not in parameters:
                raise ValueError(f"there is no parameter {name}; the parameters are {', '.join(parameters) or 'none'}")
            return parameters[name]
        case ast.UnaryOp(ast.USub(), operand):
            return -_evaluate(operand, parameters)
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            operands = _evaluate(left, parameters), _evaluate(right, parameters)
            if all(isinstance(each, int | float) for each in operands):
                return _OPERATORS[type(sign)](*operands)
        case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
            return _FUNCTIONS[name](*[_evaluate(each, parameters) for each in arguments])
    raise ValueError(f"it may hold only numbers, parameters, + - * / // % and {', '.join(_FUNCTIONS)}")


def _compute(placeholder: re.Match[str], parameters: Mapping[str, Any]) -> Any:
    if placeholder[1]:
        return placeholder[0][1:]
    try:
        value = _evaluate(ast.parse(placeholder[2].strip(), mode="eval").body, parameters)
    except (SyntaxError, ValueError, TypeError, ArithmeticError, RecursionError, MemoryError) as problem:
        raise Error(f"{placeholder[0][:200]}: {problem.args[0] if problem.args else 'too long'}") from None
    return int(value) if isinstance(value, float) and value.is_integer() else value


def parameter_value(given: Any) -> Any:
    """Text from the command line is a number where it looks like one."""
    if isinstance(given, str) and re.fullmatch(r"-?(0|[1-9]\d{0,29})(\.\d+)?(e[+-]?\d+)?", given):
        return int(given) if given.lstrip("-").isdigit() else float(given)
    return given


def substitute(content: Any, parameters: Mapping[str, Any]) -> Any:
    """Replace each `${...}` in TOML content. `$${` stands for `${` itself."""
    if isinstance(content, dict):
        return {key: substitute(value, parameters) for key, value in content.items()}
    if isinstance(content, list):
        return [substitute(value, parameters) for value in content]
    if not isinstance(content, str):
        return content
    if whole := _PLACEHOLDER.fullmatch(content):
        return _compute(whole, parameters)
    return _PLACEHOLDER.sub(lambda placeholder: str(_compute(placeholder, parameters)), content)


def keep_placeholders(new: Any, old: Any, written: Any) -> Any:
    """`new`, in the words of `written` wherever it still equals `old`, which is what `written` means."""
    if new == old:
        return written
    if all(isinstance(each, dict) for each in (new, old, written)):
        shared = old.keys() & written.keys()
        return {k: keep_placeholders(v, old[k], written[k]) if k in shared else v for k, v in new.items()}
    if all(isinstance(each, list) for each in (new, old, written)) and len(new) == len(old) == len(written):
        return [keep_placeholders(*each) for each in zip(new, old, written, strict=True)]
    return new
