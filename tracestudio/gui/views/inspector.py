"""Everything about the selection."""

import re

import numpy as np
from PySide6.QtCore import QEvent, QRectF, Qt
from PySide6.QtGui import QColor, QMouseEvent, QPainter
from PySide6.QtWidgets import QGridLayout, QLabel, QStackedLayout, QWidget

from tracestudio.cuda.demangle import short_name
from tracestudio.gui import widgets
from tracestudio.gui.source import heat
from tracestudio.gui.studio import Studio
from tracestudio.gui.theme import text_on
from tracestudio.gui.views import colors, wording
from tracestudio.gui.views.drawing.chart import count
from tracestudio.gui.views.drawing.sketch import small_font
from tracestudio.gui.views.subject import Subject, parts_of
from tracestudio.trace.columns import LANES, RunFlag
from tracestudio.trace.launch import Launch
from tracestudio.trace.summary.lanes import COUNT
from tracestudio.trace.wording import shape

Facts = dict[str, str]
_ROW_LANES = 8
_LONG_WORD = re.compile(r"(\S{12})\S{4,}(\S{10})")  # such as a mangled name, which cannot be wrapped
_FLAGS = {
    RunFlag.SPLIT: "The lanes split here.",
    RunFlag.WARP_ARRIVED: "The warp reaches a barrier.",
    RunFlag.BARRIER_OPENED: "The barrier opens.",
    RunFlag.WARP_ENDED: "The warp ends.",
}


def _instruction_facts(subject: Subject, launch: Launch) -> Facts:
    instruction, event, facts = subject.selection.instruction, subject.picked, {}
    if instruction is not None and instruction < len(launch.code.instructions):
        static = launch.code.instructions[instruction]
        facts["Line"] = wording.line_name(static.file, static.line)
        facts["Source"] = wording.source_text(launch, static.file, static.line) if static.file else ""
        facts["PTX"] = wording.instruction_text(launch, instruction)
    if event:
        facts["Shown"] = "One of its executions" * (subject.studio.selection.position is None)
        passed = f", {event.taken.bit_count()} with a true guard" if event.taken != event.mask else ""
        facts["Lanes"] = f"{event.mask.bit_count()} of 32 active{passed}"
        facts["Paths"] = f"{event.paths} on the divergence stack" if event.paths > 1 else ""
        facts["Then"] = " ".join(text for flag, text in _FLAGS.items() if flag in event.flags)
    return facts


def _total_facts(subject: Subject, launch: Launch) -> Facts:
    """What the generators measured over all the instruction's executions."""
    if (instruction := subject.selection.instruction) is None or instruction >= len(launch.code.instructions):
        return {}
    own = (np.arange(len(launch.code.instructions)) == instruction).astype(np.int64)
    columns = [heat.by_line(key, measure, own) for key, measure in heat.measures(launch).items()]
    return {"": "\n".join(each.describe(1) for each in columns if each.values)}


def _place_facts(subject: Subject, launch: Launch) -> Facts:
    selection, event, explorer, axis, facts = (
        subject.selection,
        subject.picked,
        subject.explorer,
        subject.axis,
        {},
    )
    if selection.warp is None:
        return {}
    block, place = divmod(selection.warp, launch.warps_per_block)
    facts["Block"], facts["Warp"] = (
        wording.block_name(launch, block),
        f"{place} (the block has {launch.warps_per_block})",
    )
    if selection.lane is not None:
        thread = wording.coordinates(launch.locate(selection.warp, selection.lane)[1], launch.block)
        facts["Thread"] = f"{thread}, lane {selection.lane}"
    if explorer and axis and block < explorer.blocks and (totals := explorer.totals[:, block])[COUNT]:
        facts["Block"] += f" on SM {axis.schedule.sms[block]}"
        if event and (time := axis.time_of(event)) is not None:
            facts[axis.unit.title()] = f"{time:,.0f}" + (" (estimate)" if axis.unit == "cycle" else "")
        facts["Position"] = f"{event.position:,}" if event else ""
        facts["In block"] = f"{count(totals[COUNT], 'warp instruction')}; {colors.describe_lanes(totals)}"
    return facts


def _memory_facts(subject: Subject, launch: Launch) -> Facts:
    selection, found, facts = subject.selection, subject.picked.requests if subject.picked else (), {}
    facts["Access"] = "\n".join(map(wording.request_name, found))
    facts["Cost"] = "\n".join(map(wording.request_verdict, found))
    if selection.address is not None:
        facts["Address"] = f"{selection.address:#x}"
        if subject.explorer and selection.space is not None:
            facts["Byte"] = wording.address_name(subject.explorer.addresses, selection.space, selection.address)
    return facts


def _period_facts(subject: Subject, launch: Launch) -> Facts:
    if not (period := subject.period) or not subject.axis:
        return {}
    unit, length, about = subject.axis.unit, period.end - period.begin, "" if period.exact else "about "
    facts = {
        "Range": f"{period.begin:,.0f} to {period.end:,.0f}",
        "Length": count(length, unit)
        + (f", about {length / launch.device.clock_mhz:.3g} µs" if unit == "cycle" else ""),
        "Blocks": f"{period.blocks:,} on {count(period.sms, 'SM')}",
        "Issued": about + count(period.warp_instructions, "warp instruction"),
    }
    if period.warp_instructions:
        facts["Lanes"] = f"{period.thread_instructions / period.warp_instructions:.1f} of 32 active on average"
        facts["Global"] = f"{about}{count(period.global_bytes, 'byte')}, {period.global_bytes / length:,.1f} a {unit}"
    return facts


def _launch_facts(subject: Subject, launch: Launch) -> Facts:
    return {
        "Kernel": short_name(launch.kernel),
        "Grid": shape(launch.grid),
        "Block": shape(launch.block),
        "Issued": count(launch.warp_instructions, "warp instruction"),
    }


_SECTIONS = {
    "Time range": _period_facts,
    "Instruction": _instruction_facts,
    "Memory": _memory_facts,
    "Warp": _place_facts,
    "All its executions": _total_facts,
    "Launch": _launch_facts,
}


class LaneGrid(QWidget):
    """The event's lanes. A click selects one."""

    def __init__(self, subject: Subject) -> None:
        super().__init__()
        self.subject = subject
        self.setFixedHeight(LANES // _ROW_LANES * (self.fontMetrics().height() + 4))
        self.setToolTip("Solid: active. Pale: active, but its guard is false. Grey: idle.")

    def box(self, lane: int) -> QRectF:
        width, height = self.width() // _ROW_LANES, self.height() // (LANES // _ROW_LANES)
        return QRectF(lane % _ROW_LANES * width, lane // _ROW_LANES * height, width - 2, height - 2)

    def paintEvent(self, event: QEvent) -> None:
        studio, picked = self.subject.studio, self.subject.picked
        palette = studio.palette
        with QPainter(self) as painter:
            painter.setFont(small_font())
            for lane in range(LANES if picked else 0):
                assert picked
                active, passed = picked.mask >> lane & 1, picked.taken >> lane & 1
                color = QColor(palette.category(0 if passed else 4) if active else palette.border)
                color = QColor(palette.text) if lane == studio.selection.lane else color
                painter.fillRect(self.box(lane), color)
                painter.setPen(text_on(color) if active or lane == studio.selection.lane else QColor(palette.muted))
                painter.drawText(self.box(lane), Qt.AlignmentFlag.AlignCenter, str(lane))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        for lane in range(LANES):
            if self.subject.picked and self.box(lane).contains(event.position()):
                self.subject.select(parts_of(self.subject.picked, lane))


class _Section(QWidget):
    def __init__(self, title: str) -> None:
        super().__init__()
        self.form, self.values = QGridLayout(), dict[str, QLabel]()
        self.form.setVerticalSpacing(3)
        self.form.setColumnStretch(1, 1)
        self.setLayout(widgets.column(widgets.label(title, "heading"), self.form, spacing=4))

    def fill(self, facts: Facts) -> None:
        facts = {name: text for name, text in facts.items() if text}
        if list(facts) != list(self.values):
            while (item := self.form.takeAt(0)) and (old := item.widget()):
                old.hide()
                old.deleteLater()
            self.values = {name: widgets.label(wrap=True) for name in facts}
            for row, (name, value) in enumerate(self.values.items()):
                value.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
                value.setMinimumWidth(60)
                value.setAlignment(Qt.AlignmentFlag.AlignTop)
                if not name:
                    self.form.addWidget(value, row, 0, 1, 2)
                    continue
                self.form.addWidget(heading := widgets.label(name, "muted"), row, 0)
                self.form.addWidget(value, row, 1)
                heading.setFixedWidth(self.fontMetrics().horizontalAdvance("0" * 8))
                heading.setAlignment(Qt.AlignmentFlag.AlignTop)
        for name, text in facts.items():
            self.values[name].setText(_LONG_WORD.sub(r"\1…\2", text))
        self.setVisible(bool(facts))


class Inspector(QWidget):
    def __init__(self, studio: Studio) -> None:
        super().__init__()
        self.studio, self.subject = studio, Subject.of(studio)
        self.sections = {title: _Section(title) for title in _SECTIONS}
        self.lanes = LaneGrid(self.subject)
        self.hint = widgets.label(
            "Click a line in Source, or anything in Timeline, Divergence or Memory, to inspect it.", "muted", True
        )
        self.source = widgets.button("Show source", lambda: studio.view_requested.emit("source"))
        self.debug = widgets.button("Debug from here", self.subject.debug)
        period, instruction, *rest = self.sections.values()
        buttons = widgets.row(self.source, self.debug, None)
        content = widgets.column(
            period, instruction, self.lanes, buttons, *rest, self.hint, None, margin=10, spacing=10
        )
        self._pages = QStackedLayout(self)
        self._pages.addWidget(widgets.EmptyState("Nothing to inspect", "Run a kernel or open a trace."))
        self._pages.addWidget(widgets.scrolled(widgets.panel(content)))
        self.subject.selected.connect(self._refresh)
        studio.theme_changed.connect(self.lanes.update)

    def facts(self) -> dict[str, Facts]:
        """What is shown, by section."""
        return {
            title: {name: label.text() for name, label in each.values.items()} for title, each in self.sections.items()
        }

    def showEvent(self, event: QEvent) -> None:
        self._refresh()

    def _refresh(self) -> None:
        subject, selection = self.subject, self.subject.selection
        self._pages.setCurrentIndex(int(subject.launch is not None))
        if not self.isVisible() or not subject.launch:
            return
        for title, gather in _SECTIONS.items():
            self.sections[title].fill(gather(subject, subject.launch))
        self.lanes.setVisible(subject.picked is not None)
        self.lanes.update()
        self.source.setVisible(selection.instruction is not None)
        self.debug.setVisible(selection.warp is not None and self.studio.job is not None)
        self.hint.setVisible(selection.warp is None and not selection.time_range)
