"""The source and its PTX side by side, linked through the selected instruction."""

from pathlib import Path, PurePath

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QAction, QKeySequence, QShortcut, QTextCursor
from PySide6.QtWidgets import QFileDialog, QMenu, QSplitter, QStackedWidget, QToolButton

from tracestudio.errors import SourceError
from tracestudio.gui import formatting
from tracestudio.gui.forms.fields import Combo
from tracestudio.gui.pages.page import Page
from tracestudio.gui.source import heat
from tracestudio.gui.source.edits import moved_lines
from tracestudio.gui.source.graph import FlowGraph
from tracestudio.gui.source.heat import PTX
from tracestudio.gui.source.listing import kernel_listing
from tracestudio.gui.source.pane import CodePane
from tracestudio.gui.studio import Studio
from tracestudio.gui.views.subject import Subject
from tracestudio.gui.widgets import EmptyState, button, caption, column, label, line_edit, panel, row, set_role, tip
from tracestudio.io.text import read_text
from tracestudio.trace.code import Code

_BESIDE = {"ptx": "With PTX", "graph": "With flow graph", "nothing": "Source alone"}


class SourceView(Page):
    def __init__(self, studio: Studio) -> None:
        super().__init__(studio, studio.project.opened, studio.project.surveyed, studio.marks_changed)
        self.source, self.ptx, self.graph = CodePane(heat_share=0.5), CodePane(heat_share=0.25), FlowGraph()
        self.code: Code | None = None
        self.file = ""  # the one on the left
        self._files: list[str] = []
        self._located: dict[str, str] = {}
        self._toggled: set[str] = set()  # heat columns that the user has turned on or off
        self._shown: tuple[object, ...] = ()
        self._graphed: tuple[object, ...] = ()
        self._beside, self._line = "ptx", 0  # the line is one that was chosen and has no instruction
        self._own_choice: int | None = None  # an instruction of code that is not the trace's
        self._revealed: tuple[object, ...] = ()
        self.setObjectName("source")
        self._build()
        studio.project.opened.connect(lambda: setattr(self, "_revealed", ()))
        for pane in (self.source, self.ptx):
            pane.line_chosen.connect(lambda line, pane=pane: self._choose_line(pane, line))
            pane.margin_clicked.connect(lambda line, pane=pane: self._toggle_breakpoint(pane, line))
            pane.margin_menu_requested.connect(lambda line, at, pane=pane: self._offer_menu(pane, line, at))
            pane.menu_opening.connect(self._extend_menu)
        self.source.edited.connect(self._note_edit)
        self.graph.instruction_chosen.connect(self._select)
        studio.selection_changed.connect(self._translate_selection)
        studio.selection_changed.connect(self._follow_instruction)
        studio.line_requested.connect(self._show_line)

    def _build(self) -> None:
        self.files = Combo("File", [], "", self._show_file)
        self.files.setSizeAdjustPolicy(Combo.SizeAdjustPolicy.AdjustToContents)
        self.beside = Combo("Beside the source", _BESIDE, self._beside, self._show_beside)
        self._state, self.search = label(role="muted"), line_edit("Find", "Find")
        self.search.setMaximumWidth(130)
        self._state.setMinimumWidth(1)
        self.search.textEdited.connect(lambda: self._find(onwards=False))
        self.search.returnPressed.connect(lambda: self._find(onwards=True))
        QShortcut(QKeySequence.StandardKey.Find, self, lambda: self.search.setFocus(Qt.FocusReason.ShortcutFocusReason))
        self.columns_menu = QMenu(self)
        self._columns = QToolButton(popupMode=QToolButton.ToolButtonPopupMode.InstantPopup)
        self._columns.setText("Columns")
        self._columns.setMenu(self.columns_menu)
        self.missing = EmptyState()
        self._left, self._right = QStackedWidget(), QStackedWidget()
        self._splitter = QSplitter(childrenCollapsible=False, handleWidth=1)
        for stack, widgets in ((self._left, (self.source, self.missing)), (self._right, (self.ptx, self.graph))):
            self._splitter.addWidget(stack)
            for widget in widgets:
                stack.addWidget(widget)
        self._splitter.setSizes([6200, 3800])
        self._locate = button("Locate source…", self.locate, "link")
        self._analyse = button("Measure each line…", lambda: self.studio.command_requested.emit("analyse"), "link")
        bar = row(
            self.files,
            self._state,
            None,
            self._analyse,
            self._locate,
            self.search,
            self._columns,
            self.beside,
            margin=5,
        )
        layout = column(panel(bar, "bar"), spacing=0)
        layout.addWidget(self._splitter, 1)
        self._content = panel(layout)

    @property
    def _own_file(self) -> str:
        """The project's source, which can be edited."""
        project = self.studio.project
        return str(project.job.source) if project.job and project.source_text is not None else ""

    @property
    def _is_traced(self) -> bool:
        return bool(
            self.studio.launch and self.studio.launch.code.instructions == (self.code and self.code.instructions)
        )

    def _is_ptx(self, file: str) -> bool:
        return file == PTX or bool(self.code and file == self.code.module)

    def _place(self, pane: CodePane) -> str:
        return PTX if pane is self.ptx or self._is_ptx(self.file) else self.file

    def _text_of(self, file: str) -> str | None:
        if file == self._own_file:
            return self.studio.project.source_text
        return self._located.get(file) or (self.code.sources.get(file) if self.code else None)

    def _lines(self, pane: CodePane) -> NDArray[np.int64]:
        """Each instruction's line in the pane, wherever edits have moved it, or 0."""
        if not (code := self.code):
            return np.zeros(0, np.int64)
        lines, text = heat.lines_in(code, self._place(pane)), self._text_of(self.file)
        if pane is self.ptx or text is None or (compiled := self._compiled_text) in (None, text):
            return lines
        return moved_lines(compiled, text).take(lines, mode="clip")

    @property
    def _compiled_text(self) -> str | None:
        return (self.code and (self.code.ptx if self._is_ptx(self.file) else self.code.sources.get(self.file))) or None

    def fill(self) -> None:
        studio, survey = self.studio, self.studio.project.survey
        earlier = self.code
        self.code = code = (
            studio.marks.code or (studio.launch.code if studio.launch else survey and survey.code) or None
        )
        files = [each for each in dict.fromkeys(each.file for each in code.instructions) if each] if code else []
        files = list(dict.fromkeys(filter(None, [*files, self._own_file])))
        if not (files or code):
            self.say_no_trace("its source, with the cost of each line")
            return
        self.show_content(self._content)
        is_new = bool(code) and self._revealed[:1] != (code and code.kernel,) and not studio.project.source_modified
        self.file = self.file if self.file in files and not is_new else next(iter(files), "")
        self._files = files
        for pane in (self.source, self.ptx):
            pane.set_colors(studio.palette)
        if code is not earlier:
            self._own_choice = None
            text, lines = kernel_listing(code) if code else ("", [])
            self.ptx.show_text(text, "listing.ptx", lines=lines)
        self._show_file(self.file)
        self._reveal_news()

    def _show_file(self, file: str) -> None:
        self.file, text = file, self._text_of(file)
        self.files.offer({each: PurePath(each).name or "No line information" for each in (*self._files, file)}, file)
        self.files.setToolTip(tip(file))
        if text is None:
            advice = f"The PTX names {file}, which is not on this computer."
            self.missing.say(f"{PurePath(file).name} was not found", advice, "Locate source…", self.locate)
        else:
            self.source.show_text(text, file, editable=file == self._own_file)
        self._locate.setVisible(file in self._located)
        self._left.setCurrentWidget(self.missing if text is None else self.source)
        self._show_beside(self._beside)
        self._annotate()

    def _show_beside(self, what: str) -> None:
        self._beside = what
        # An imported trace has no PTX, and its listing is its source.
        doubled = what == "ptx" and bool(self.file) and (self._is_ptx(self.file) or not (self.code and self.code.ptx))
        self._left.setVisible(bool(self.file))
        self._right.setVisible(bool(self.code) and not doubled and (what != "nothing" or not self.file))
        self._right.setCurrentWidget(self.graph if what == "graph" else self.ptx)
        self._mark_chosen()

    def locate(self) -> None:
        chosen, _ = QFileDialog.getOpenFileName(self, f"Locate {PurePath(self.file).name}")
        if chosen and self.code:
            self._located[self.file] = self.code.sources[self.file] = read_text(Path(chosen))
            self._show_file(self.file)

    def _annotate(self) -> None:
        """Give the panes their heat columns, findings and breakpoints."""
        studio, code, launch = self.studio, self.code, self.studio.launch if self._is_traced else None
        measures = heat.measures(launch) if launch else {}
        usual = {key for key in heat.USUAL_COLUMNS if key in measures and np.any(measures[key].values)}
        shown = {key: each for key, each in measures.items() if key in usual ^ self._toggled}
        self.columns_menu.clear()
        self._columns.setVisible(bool(measures))
        self._analyse.setVisible(bool(launch and launch.chunks and not measures))
        for key, measure in measures.items():
            action = self.columns_menu.addAction(caption(formatting.heading(measure.label)))
            action.setCheckable(True)
            action.setChecked(key in shown)
            action.triggered.connect(
                lambda _=False, key=key: self._toggle_column(key), Qt.ConnectionType.QueuedConnection
            )
        is_edited = self._compiled_text not in (None, self._text_of(self.file))
        self._state.setText("Edited: press F5 to run it again" if is_edited and launch else "")
        set_role(self._state, "warning")
        for pane in (self.source, self.ptx):
            place, pane.columns, pane.remarks, pane.executing = self._place(pane), [], {}, None
            pane.breakpoints = {line for file, line in studio.marks.breakpoints if file == place}
            pane.tracepoints = {line for file, line in studio.marks.tracepoints if file == place}
            if code:
                lines = self._lines(pane)
                pane.columns = [heat.by_line(key, measure, lines) for key, measure in shown.items()]
                for each in reversed(launch.findings[:1000] if launch else []):
                    if 0 <= each.instruction < len(lines):
                        pane.remarks[int(lines[each.instruction])] = each.severity, each.message
                if studio.marks.instruction is not None and studio.marks.code:
                    pane.executing = int(lines[studio.marks.instruction])
        error = studio.project.survey and studio.project.survey.problems.get("source")
        if isinstance(error, SourceError) and error.file == self.file:
            self.source.remarks[error.line] = "error", error.cause
            self._state.setText(f"Line {error.line}: {error.cause.splitlines()[0]}")
            set_role(self._state, "error")
        self._mark_chosen()

    def _toggle_column(self, key: str) -> None:
        self._toggled ^= {key}
        self._annotate()

    def _note_edit(self) -> None:
        self.studio.project.edit_source(self.source.text)
        if self._shown != (shown := (self.source.blockCount(), self.studio.project.source_modified)):
            self._shown = shown
            self._annotate()

    @property
    def _instruction(self) -> int | None:
        index = self.studio.selection.instruction if self._is_traced else self._own_choice
        return index if self.code and index is not None and 0 <= index < len(self.code.instructions) else None

    def _mark_chosen(self) -> None:
        """Light the selected instruction's line, and all the PTX and basic blocks that come from it."""
        code, index = self.code, self._instruction
        self.source.chosen, self.ptx.chosen, blocks = [self._line] * bool(self._line), [], set()
        self.ptx.exact = None
        if code and index is not None and not self._line:
            chosen = code.instructions[index]
            related = [each for each in code.instructions if (each.file, each.line) == (chosen.file, chosen.line)]
            self.source.chosen = [line] if (line := int(self._lines(self.source)[index])) else []
            self.ptx.exact = chosen.ptx_line
            self.ptx.chosen, blocks = [each.ptx_line for each in related], {each.block for each in related}
        if self.source.hasFocus() and self.source.chosen and not self.source.isReadOnly():
            self.source.chosen = [self.source.cursor_line]
        self.source.refresh()
        self.ptx.refresh()
        if code and code.instructions and self._beside == "graph":
            launch = self.studio.launch if self._is_traced else None
            function = code.instructions[index or 0].function
            measures = heat.measures(launch) if launch else {}
            if self._graphed != (graphed := (code, function, launch, list(measures), self.studio.dark)):
                self._graphed = graphed
                self.graph.show_function(code, function, measures, self.studio.palette)
            self.graph.mark(blocks)

    def _reveal_news(self) -> None:
        """Scroll for another kernel, selection or debugger step, but not when the user types or runs again."""
        code, marks = self.code, self.studio.marks
        before, self._revealed = self._revealed, (code.kernel, self._instruction, marks.instruction) if code else ()
        if not (code and code.instructions) or before == self._revealed:
            return
        if marks.code and marks.instruction is not None and before[2:] != (marks.instruction,):
            self._reveal(marks.instruction)
        elif self._instruction is not None:
            self._reveal(self._instruction)
        elif before[:1] != (code.kernel,) and not self.studio.project.source_modified:
            first = code.instructions[0]
            self.source.reveal(first.ptx_line if self._is_ptx(self.file) else first.line, at_top=True)

    def _reveal(self, index: int) -> None:
        assert self.code
        instruction = self.code.instructions[index]
        if instruction.file and instruction.file != self.file and not self._is_ptx(self.file):
            self._show_file(instruction.file)
        self.source.reveal(int(self._lines(self.source)[index]))
        self.ptx.reveal(instruction.ptx_line)

    def _translate_selection(self) -> None:
        """While another build is being debugged, the trace's instruction stands for the first one of its line."""
        launch, index = self.studio.launch, self.studio.selection.instruction
        self._own_choice = None
        if self.code and launch and not self._is_traced and index is not None:
            traced = launch.code.instructions[index]
            lines = heat.lines_in(self.code, traced.file) if traced.file else np.zeros(0)
            self._own_choice = next(iter(np.flatnonzero(lines == traced.line).tolist()), None)

    def _follow_instruction(self) -> None:
        self._line = 0
        if not self.isVisible():
            self.invalidate()
            return
        self._reveal_news()
        self._mark_chosen()

    def _select(self, index: int) -> None:
        if self._is_traced:
            self.studio.select_point(instruction=index)
        else:
            self._own_choice = index
            self._follow_instruction()

    def _choose_line(self, pane: CodePane, line: int) -> None:
        """Select the one of the line's instructions that has most to answer for."""
        found = np.flatnonzero(self._lines(pane) == line).tolist()
        self._line = 0 if found or pane is self.ptx else line
        if found and self._instruction not in found:
            launch = self.studio.launch if self._is_traced else None
            self._select(heat.most_telling(launch, found) if launch else found[0])
        self._mark_chosen()

    def _show_line(self, file: str | None, line: int) -> None:
        if file is None:
            file = self.code.instructions[0].file if self.code and self.code.instructions else self.file
        if file and file != self.file and not (self._is_ptx(file) and file != self._own_file):
            if self._text_of(file) is None and self.studio.project.job and Path(file).is_file():
                self._located[file] = read_text(Path(file))  # a header in which the compiler found an error
            self._show_file(file)
        pane = self.ptx if self._is_ptx(file) and not (self.file and self._is_ptx(self.file)) else self.source
        error = self.studio.project.survey and self.studio.project.survey.problems.get("source")
        if pane is self.source and not error and (old := self._compiled_text) and (new := self._text_of(self.file)):
            line = (
                int(moved_lines(old, new).take(line, mode="clip")) or line
            )  # a compiler's error is about the new text
        pane.reveal(line)
        self._choose_line(pane, line)

    def _extend_menu(self, menu: QMenu) -> None:
        if self._is_traced and self._instruction is not None and not self._line:
            first = menu.actions()[0]
            for title, act in Subject.of(self.studio).actions(self):
                menu.insertAction(first, action := QAction(title, menu))
                action.triggered.connect(lambda _=False, act=act: act())
            menu.insertSeparator(first)

    def _toggle_breakpoint(self, pane: CodePane, line: int) -> None:
        self.studio.command_requested.emit("load_debugger")
        self.studio.gutter_clicked.emit(self._place(pane), line)

    def _offer_menu(self, pane: CodePane, line: int, at: QPoint) -> None:
        self.studio.command_requested.emit("load_debugger")
        self.studio.gutter_menu_requested.emit(self._place(pane), line, at)

    def toggle_breakpoint(self) -> None:
        pane = self.ptx if self.ptx.hasFocus() or not self.file else self.source
        self._toggle_breakpoint(pane, pane.cursor_line)

    def _find(self, onwards: bool) -> None:
        for pane in (self.source, self.ptx):
            cursor = pane.textCursor()
            start = cursor.selectionEnd() if onwards else cursor.selectionStart()
            for position in (start, 0):
                found: QTextCursor = pane.document().find(self.search.text(), position)
                if not found.isNull() and pane.isVisible():
                    pane.setTextCursor(found)
                    set_role(self.search, "")
                    return
        set_role(self.search, "error" if self.search.text() else "")
