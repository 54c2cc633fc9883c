"""The sections of the launch form that are about kernels: their shapes, arguments, buffers and variables."""

import copy
import functools
import math
from collections.abc import Callable
from typing import Any

from PySide6.QtWidgets import QInputDialog, QWidget

from tracestudio.api.buffers import storage_type
from tracestudio.api.signatures import Parameter
from tracestudio.debugger.datatypes import CType
from tracestudio.gui.forms import members
from tracestudio.gui.forms.fields import Combo, Field, Problem, Rows, Section, tool
from tracestudio.gui.forms.values import KINDS, Subject, ValueEditor
from tracestudio.gui.project import Project
from tracestudio.gui.widgets import Item, button, column, label, row, tip
from tracestudio.io.launch_file import KernelLaunch, LaunchFile, parse_dim3
from tracestudio.io.launch_values import Buffer, Bytes, Null, Pointer, Scalar, Struct, Value, parse_count
from tracestudio.trace import wording

_KINDS_BY_PARAMETER = {"scalar": (Scalar,), "pointer": (Buffer, Pointer, Null), "struct": (Struct, Bytes, Null)}
_SHAPE_HELP = "One to three sizes, such as 256 or 16 × 16"


class KernelSections(QWidget):
    def __init__(self, project: Project, job: LaunchFile) -> None:
        super().__init__()
        self.project, self.job = project, job
        self.kernel, self.arguments = Section("Kernel"), Section("Arguments")
        self.buffers, self.variables = Section("Named buffers", bool(job.buffers)), Section("Variables", False)
        self.setLayout(column(self.kernel, self.arguments, self.buffers, self.variables, spacing=0))
        self._problems: dict[str, Problem] = {}
        self._built_for: dict[str, object] = {}
        self._build_kernel()
        self._build_buffers()
        self.arguments.body.fill(label("Compiling…", "muted"))
        self.variables.hide()
        project.surveyed.connect(self._follow_survey)
        self._follow_survey()

    @property
    def launch(self) -> KernelLaunch:
        return self.job.launches[self.project.launch]

    @property
    def _threads(self) -> int:
        return math.prod(self.launch.grid) * math.prod(self.launch.block or ())

    def _problem(self, place: str, problem: Problem | None = None) -> Problem:
        self._problems[place] = problem or Problem()
        return self._problems[place]

    def _forget_problems(self, kind: str) -> None:
        self._problems = {place: each for place, each in self._problems.items() if not place.startswith(kind)}

    def _setter(self, key: str, parse: Callable[[str], Any]) -> Callable[[str], None]:
        def store(text: str) -> None:
            setattr(self.launch, key, parse(text))
            self._summarise()
            self.project.changed()

        return store

    def _summarise(self) -> None:
        self.kernel.summary.setText(wording.counted(self._threads, "thread") if self.launch.block else "")
        if len(self.job.launches) > 1:
            self._launches.setItemText(self.project.launch, f"{self.project.launch}: {self.launch.kernel}")

    def _build_kernel(self) -> None:
        launch, rows, launches = self.launch, Rows(), self.job.launches
        add = tool("add", "Add a launch after this one", self._add_launch)
        if len(launches) > 1:
            names = {index: f"{index}: {each.kernel}" for index, each in enumerate(launches)}
            self._launches = Combo("Launch", names, self.project.launch, self._show_launch)
            rows.add("Launch", self._launches, add, tool("close", "Remove this launch", self._remove_launch))
        self._kernels = Combo("Kernel name", [], launch.kernel, lambda name: None)
        self._kernels.setEditable(True)
        self._kernels.setInsertPolicy(Combo.InsertPolicy.NoInsert)
        self._kernels.setToolTip(tip("Choose one, or type a template's instance, such as scale<float, 4>"))
        self._kernels.editTextChanged.connect(self._setter("kernel", str.strip))
        rows.add("Kernel", self._kernels, *[add] * (len(launches) == 1))
        rows.addRow(self._problem("kernel"))

        self._add_shape(rows, "grid", "")
        self._block = self._add_shape(rows, "block", "1, or as the kernel requires")
        self._add_count(rows, "shared_bytes", 0, "Dynamic shared memory for each block")
        more = button("Cluster and repeat…", lambda: self._add_rare_fields(rows, more), "link")
        self.kernel.body.fill(rows, self._problem("shape"), more)
        if launch.cluster or launch.repeat > 1:
            self._add_rare_fields(rows, more)
        self._built_for.clear()
        self._summarise()

    def _add_rare_fields(self, rows: Rows, link: QWidget) -> None:
        self._add_shape(rows, "cluster", "none")
        self._add_count(rows, "repeat", 1, "How many times to launch it in a row")
        link.hide()

    def _add_shape(self, rows: Rows, key: str, hint: str) -> Field:
        """One with a `hint` may be left empty."""
        store = self._setter(key, lambda text: parse_dim3(text, key) if text.strip() or not hint else None)
        text = wording.shape(sizes) if (sizes := getattr(self.launch, key)) else ""
        return rows.add_field(key.title(), text, store, hint, _SHAPE_HELP)

    def _add_count(self, rows: Rows, key: str, least: int, help: str) -> None:
        name = key.replace("_", " ")
        store = self._setter(key, lambda text: parse_count(text, name, least))
        rows.add_field(name.capitalize(), getattr(self.launch, key), store, help=help)

    def _show_launch(self, index: int) -> None:
        self.project.launch = index
        self._build_kernel()
        self.arguments.body.setEnabled(False)
        self.project.changed(0)

    def _add_launch(self) -> None:
        self.job.launches.insert(self.project.launch + 1, copy.deepcopy(self.launch))
        self._show_launch(self.project.launch + 1)

    def _remove_launch(self) -> None:
        del self.job.launches[self.project.launch]
        self._show_launch(max(self.project.launch - 1, 0))

    def _follow_survey(self) -> None:
        found = self.project.survey
        if not found or self.project.job is not self.job or not self.isEnabled() or found.launch != self.project.launch:
            return
        if self._is_new("kernels", found.kernels) or not self._kernels.currentText():
            self._kernels.blockSignals(True)
            self._kernels.offer(found.kernels, self.launch.kernel)
            self._kernels.blockSignals(False)
        if found.signature:
            if self._is_new("arguments", (found.signature, len(self.launch.arguments), list(self.job.buffers))):
                self._build_arguments(found.signature.parameters, found.types)
                if self.launch.block and not self._block.hasFocus():
                    self._block.setText(wording.shape(self.launch.block))
        elif "arguments" not in self._built_for:
            self._forget_problems("argument")
            self.arguments.body.fill(label("They appear once a kernel is found.", "muted", wrap=True))
        self.arguments.body.setEnabled(True)
        if found.module and self._is_new("variables", found.variables):
            self._build_variables(found.variables, found.types)
        for place, problem in self._problems.items():
            problem.say(found.problems.get(place))
        self._summarise()

    def _is_new(self, part: str, shape: object) -> bool:
        is_new, self._built_for[part] = self._built_for.get(part) != shape, shape
        return is_new

    def _editor(self, place: str, subject: Subject, values: Any, key: Any, remove: Any = None) -> ValueEditor:
        """Edits `values()[key]`."""

        def store(value: Value) -> None:
            values()[key] = value
            self.project.changed()

        editor = ValueEditor(subject, values()[key], store, list(self.job.buffers), remove)
        self._problem(place, editor.problem)
        return editor

    def _build_arguments(self, parameters: tuple[Parameter, ...], types: dict[str, CType]) -> None:
        self._forget_problems("argument")
        launch, items, length = self.launch, [], self._threads
        for index, each in enumerate(parameters[: len(launch.arguments)]):
            is_known = each.from_source or each.kind != "pointer"
            kinds = _KINDS_BY_PARAMETER[each.kind] if is_known else tuple(KINDS)
            subject = Subject(each.name, each.type, each.element, kinds, each.kind == "scalar", length)
            subject.type = types.get(f"argument {index}") if each.kind != "scalar" else None
            items.append(self._editor(f"argument {index}", subject, lambda: launch.arguments, index))
        last: list[Item] = [self._problem("arguments")]
        if len(parameters) != len(launch.arguments):
            last.append(button("Match the kernel's parameters", self.project.refit, "link"))
        elif not parameters:
            last.append(label("This kernel takes none.", "muted"))
        self.arguments.body.fill(*items, *last, spacing=9)

    def _build_buffers(self) -> None:
        self._forget_problems("buffer")
        buffers = self.job.buffers
        editors = [
            self._editor(
                f"buffer {name}",
                Subject(name, kinds=(Buffer,)),
                lambda: buffers,
                name,
                functools.partial(self._set_buffer, name, None),
            )
            for name in buffers
        ]
        about = [] if buffers else [label("Several launches or arguments can point into one.", "muted", wrap=True)]
        self.buffers.body.fill(*editors, *about, button("Add a buffer…", self._ask_for_buffer, "link"), spacing=9)
        self.buffers.summary.setText(str(len(buffers) or ""))

    def _ask_for_buffer(self) -> None:
        name = QInputDialog.getText(self, "Add a buffer", "Name")[0].strip()
        if name and name not in self.job.buffers:
            self._set_buffer(name, Buffer("float32", (1024,)))

    def _set_buffer(self, name: str, buffer: Buffer | None) -> None:
        if buffer:
            self.job.buffers[name] = buffer
        else:
            del self.job.buffers[name]
        self._build_buffers()
        self.project.changed(0)

    def _build_variables(self, declared: dict[str, tuple[str, int]], types: dict[str, CType]) -> None:
        self._forget_problems("variable")
        given, threads = self.job.variables, self._threads

        def assign(name: str, value: Value | None) -> None:
            if value:
                given[name] = value
            else:
                del given[name]
            self._build_variables(declared, types)
            self.project.changed(0)

        items: list[Item] = []
        for name in dict.fromkeys([*given, *list(declared)[:200]]):
            element, size = declared.get(name, ("", 0))
            length = size // storage_type(element or "uint8").itemsize
            about = (element + f"[{length}]" * (length != 1)) if element else f"{size:,} bytes" * bool(size)
            type = None if element else types.get(f"variable {name}")
            about = str(type) if type else about
            if name in given:
                kinds = Scalar, Buffer, Struct, Bytes
                subject = Subject(name, about, element, kinds, bool(element), length, type=type)
                remove = functools.partial(assign, name, None)
                items.append(self._editor(f"variable {name}", subject, lambda: given, name, remove))
            else:
                first: Value = Scalar(0) if element and length == 1 else Buffer(element or "uint8", (length,))
                if type:
                    first = members.first_value(type, threads, threads)
                (title := label(name, "strong")).setMinimumWidth(1)
                link = button("Set…", functools.partial(assign, name, first), "link")
                items.append(row(title, label(about, "muted"), None, link))
        self.variables.body.fill(*items, spacing=9)
        self.variables.summary.setText(f"{len(given)} of {len(declared)} set")
        self.variables.setVisible(bool(items))
