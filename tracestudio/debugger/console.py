"""Read command lines, carry them out on a session, and report in gdb's manner."""

import re
from collections.abc import Callable
from pathlib import Path, PurePath

from tracestudio.cuda.demangle import short_name
from tracestudio.debugger import formatting
from tracestudio.debugger.breakpoints import Watchpoint
from tracestudio.debugger.commands import COMMANDS, Command, breaking, data, focus, running, stack  # noqa: F401
from tracestudio.debugger.datatypes import DebugError
from tracestudio.debugger.driver import Stop, Thread
from tracestudio.debugger.formatting import coordinates
from tracestudio.debugger.naming import COORDINATES
from tracestudio.debugger.session import Session
from tracestudio.errors import Error

_ARGUMENT_ELEMENTS = 8
# cuda-gdb's numbers for the faults that it knows.
_EXCEPTIONS = {
    "out-of-bounds": "CUDA_EXCEPTION_14, Warp Illegal Address",
    "use-after-free": "CUDA_EXCEPTION_14, Warp Illegal Address",
    "misaligned": "CUDA_EXCEPTION_6, Warp Misaligned Address",
    "stack-overflow": "CUDA_EXCEPTION_9, Warp Hardware Stack Overflow",
    "bad-call": "CUDA_EXCEPTION_8, Warp Invalid PC",
    "assert": "CUDA_EXCEPTION_12, Warp Assert",
}


def find_command(line: str) -> tuple[Command, str]:
    """The command and its arguments. Each word may be cut short while it stays unique."""
    name, rest, found = "", line, None
    while match := re.match(r"\s*([\w-]+)", rest):
        depth = len(name.split())
        words = {each.split()[depth] for each in COMMANDS if each.startswith(name) and len(each.split()) > depth}
        word = match[1].lower()
        matches = [word] if word in words else sorted(each for each in words if each.startswith(word))
        if len(matches) != 1 or (found and matches != [word]):
            if len(matches) > 1 and not found:
                raise DebugError(f'Ambiguous command "{name}{match[1]}": {", ".join(matches)}.')
            break
        name, rest = f"{name}{matches[0]} ", rest[match.end() :]
        found = (COMMANDS[name.strip()], rest.strip()) if name.strip() in COMMANDS else found
    if found is None:
        choices = sorted({each.name.removeprefix(name) for key, each in COMMANDS.items() if each.name.startswith(name)})
        advice = f"After `{name.strip()}` comes one of: {', '.join(choices)}." if name else 'Try "help".'
        raise DebugError(f'Undefined command: "{" ".join(line.split()[: len(name.split()) + 1])}".  {advice}')
    return found


class Console:
    def __init__(self, session: Session, write: Callable[[str], None], complain: Callable[[str], None] | None = None):
        self.session, self.write, self.complain = session, write, complain or write
        self.displays: dict[int, str] = {}
        self.listing: tuple[str, int] | None = None  # where `list` goes on
        self.examining: tuple[int, str, str] | None = None  # where `x` goes on: address, format and size
        self.last_stop: Stop | None = None
        self.has_quit = False
        self.sourcing: set[Path] = set()
        self._repeated = ""
        self._seen: tuple[int, Thread] | None = None
        self._seen_frame: object = None

    def say(self, text: str) -> None:
        self.write(f"{text}\n")

    def execute(self, line: str) -> bool:
        """Return whether the command succeeded. An empty line repeats the last one that moves."""
        line = line.strip() or self._repeated
        if not line or line.startswith("#"):
            return True
        try:
            self._repeated = ""
            found, arguments = find_command(line)
            self._repeated = (found.name if found.name in ("list", "x") else line) * found.repeats
            found.action(self, arguments)
        except (Error, OSError) as problem:
            self.complain(f"{problem}\n")
            return False
        return True

    def completions(self, line: str) -> tuple[str, list[str]]:
        """The line's last, partial word, and the whole ones that could replace it."""
        partial = re.search(r"[\w$.:-]*$" if " " not in line.strip() else r"[\w$.:]*$", line)[0]  # type: ignore[index]
        before = line[: len(line) - len(partial)].split()
        names = [each.name.split() for each in COMMANDS.values()]
        words = {name[len(before)] for name in names if len(name) > len(before) and name[: len(before)] == before}
        if before[:1] == ["help"]:
            words = {name[0] for name in names}
        elif before and not words:
            words = self._names(before[0], partial)
        return partial, sorted(word for word in words if word.startswith(partial))

    def _names(self, verb: str, partial: str) -> set[str]:
        session = self.session
        try:
            if verb == "cuda":
                return set(focus.PARTS)
            if find_command(verb)[0].name in ("break", "tbreak", "trace", "list", "until", "clear"):
                files = {f"{PurePath(path).name}:" for each in session.known_kernels for path in each.code.sources}
                return files | {a.function for each in session.known_kernels for chain in each.chains for a in chain}
            inspector = session.inspector()
            if "." in partial:
                owner = partial.rpartition(".")[0]
                return {f"{owner}.{member.name}" for member in inspector.evaluate(owner).type.named_members}
        except Error:
            return set()
        registers = {"$" + name.lstrip("%").partition("#")[0] for name in inspector.unit.registers}
        variables = {each.name for each in inspector.activation.variables}
        return {*variables, *inspector.symbols.info.global_names, *COORDINATES, *registers, "$pc"}

    def focus_text(self) -> str:
        session, launch = self.session, self.session.stopped.launch
        return ", ".join(f"{name} {value}" for name, value in focus.coordinates_of(session, launch).items())

    def frame_text(self, level: int) -> str:
        frame, inspector = self.session.stack[level], self.session.inspector(level=level)
        launch, activation = self.session.stopped.launch, frame.activation
        arguments = ", ".join(
            f"{each.name}={formatting.safe_text(inspector, inspector.locate(each), _ARGUMENT_ELEMENTS)}"
            for each in activation.variables
            if each.is_parameter
        )
        is_kernel = frame.calls == 0 and frame.level + 1 == len(inspector.symbols.chains[frame.pc])
        shape = f"<<<{coordinates(launch.grid)},{coordinates(launch.block)}>>>" if is_kernel else ""
        return f"{activation.function}{shape} ({arguments}) at {formatting.place_of(activation, launch.code.module)}"

    def show_line(self, level: int, with_pc: bool = False) -> None:
        frame, symbols = self.session.stack[level], self.session.stopped.symbols
        _, file, line, _ = frame.activation
        self.say(f"{line}\t{text if (text := symbols.source_line(file, line)) is not None else f'in {file}'}")
        if with_pc:
            self.say(data.instruction_line(self.session, frame.pc))
        self.listing = file, max(1, line - 5)

    def show_focus(self) -> None:
        self.say(f"[Switching focus to CUDA {self.focus_text()}]")
        self._seen = self.session.launch_number, self.session.focus
        self._seen_frame = self._frame_identity()

    def _frame_identity(self) -> object:
        frame = self.session.stack[0]
        return self.session.launch_number, self.session.focus, frame.calls, frame.activation.function

    def report(self, stop: Stop, with_pc: bool = False) -> None:
        """Say why the target stopped, and where."""
        session, self.last_stop = self.session, stop
        if session.driver is None:
            self._report_end(stop)
            return
        heading = self._report_reason(stop)
        same_frame, self._seen_frame = self._seen_frame == self._frame_identity(), self._frame_identity()
        if self._seen != (session.launch_number, session.focus):
            self.show_focus()
        if stop.reason != "step" or stop.details or not same_frame:
            self.say(heading + f"#{session.level}  " * bool(session.level) + self.frame_text(session.level))
        self.show_line(session.level, with_pc or stop.reason == "fault")
        for line in stop.details if stop.reason != "watchpoint" else ():
            self.say(line)
        for number, text in self.displays.items():
            data.show_display(self, number, text)

    def _report_reason(self, stop: Stop) -> str:
        """Return the words that go before the frame."""
        point, session = stop.point, self.session
        if isinstance(point, Watchpoint):
            self.say("\n".join([f"\n{point.title} {point.number}: {point.text}\n", *stop.details]))
        elif point:
            return f"{point.title} {point.number}, "
        elif stop.finding:
            self.say(f"\nCUDA Exception: {_EXCEPTIONS.get(stop.finding.kind, stop.finding.kind)}\n{stop.finding}")
        elif stop.reason == "launch":
            self.say(f"[Launch of CUDA Kernel {session.launch_number} ({short_name(session.stopped.launch.kernel)})]")
        elif stop.reason != "step":
            words = {"interrupt": "Interrupted.", "start": "No more reverse-execution history."}
            self.say(words.get(stop.reason, "[The thread in focus has exited]"))
        return ""

    def _report_end(self, stop: Stop) -> None:
        outcome, self._seen = self.session.outcome, None
        if outcome is None:
            self.say("Interrupted. The program is in host code, and goes on until its next launch; `continue` waits.")
        elif outcome.fault:
            self.say(f"[Program terminated by a fault: {outcome.fault.kind}]")
        else:
            self.say(f"[Program exited {f'with code {outcome.status}' if outcome.status else 'normally'}]")
