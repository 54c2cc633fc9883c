"""Options declared once, as dataclass fields. Forms, `--set` and saved files all come from the declaration."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tracestudio.errors import Error

_TRUTH = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_EXPECTED = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


class OptionError(Error):
    """An option is unknown, or its value is not allowed."""


@dataclass(frozen=True)
class Option:
    """What a form needs to know of one option. Its type is that of its default."""

    name: str
    default: Any
    label: str
    help: str = ""
    unit: str = ""
    group: str = ""
    choices: Sequence[Any] = ()
    minimum: float | None = None
    maximum: float | None = None

    def parse(self, given: Any) -> Any:
        """Check a value from a file, a form or the command line, and return it in the option's type."""
        kind = type(self.default)
        try:
            value = _convert(given, kind)
        except KeyError, ValueError, OverflowError:
            raise OptionError(f"{self.name} must be {_EXPECTED[kind]}, not {given!r}") from None
        if self.choices:
            spelled = {str(choice).lower(): choice for choice in self.choices}
            if str(value).lower() not in spelled:
                raise OptionError(f"{self.name} must be one of {', '.join(map(str, self.choices))}, not {given!r}")
            return spelled[str(value).lower()]
        if self.minimum is not None and value < self.minimum:
            raise OptionError(f"{self.name} must be at least {self.minimum}, not {value}")
        if self.maximum is not None and value > self.maximum:
            raise OptionError(f"{self.name} must be at most {self.maximum}, not {value}")
        return value


def _convert(given: Any, kind: type) -> Any:
    text = str(given).strip().lower()
    if kind is bool:
        return _TRUTH[text]
    if kind is int:
        return int(text, 16) if text.startswith("0x") else int(text.removesuffix(".0"))
    if kind is float and math.isfinite(float(text)):
        return float(text)
    if kind is str and isinstance(given, str | int | float):
        return str(given)
    raise ValueError(given)


def option[Scalar: (bool, int, float, str)](
    default: Scalar,
    label: str,
    *,
    help: str = "",
    unit: str = "",
    group: str = "",
    choices: Sequence[Scalar] = (),
    minimum: float | None = None,
    maximum: float | None = None,
) -> Scalar:
    """Declare a dataclass field as an option."""
    described = Option("", default, label, help, unit, group, choices, minimum, maximum)
    return dataclasses.field(default=default, metadata={"option": described})


def describe(declaration: Any) -> list[Option]:
    """List the options of a dataclass. A plain field is labelled with its name."""
    return [
        dataclasses.replace(field.metadata.get("option") or Option("", field.default, field.name), name=field.name)
        for field in dataclasses.fields(declaration)
    ]


def build[Options](declaration: type[Options], values: Mapping[str, Any], owner: str) -> Options:
    """Make a checked instance of `declaration`. Errors begin with `owner`."""
    known = {described.name.lower(): described for described in describe(declaration)}
    parsed = {}
    try:
        for key, given in values.items():
            described = known.get(key.strip().lower().replace("-", "_"))
            if described is None:
                raise OptionError(f"there is no option {key!r}; the options are: {', '.join(known) or 'none'}")
            parsed[described.name] = described.parse(given)
        return declaration(**parsed)
    except OptionError as error:
        raise OptionError(f"{owner}: {error}") from None
