"""Edit a device's fields, and keep devices under names of one's own."""

import dataclasses
from typing import Any

from PySide6.QtWidgets import QTabWidget, QWidget

from tracestudio import options
from tracestudio.api import devices
from tracestudio.errors import Error
from tracestudio.gui.dialogs.dialog import Dialog, ask
from tracestudio.gui.forms.fields import Combo, Slot, require_valid
from tracestudio.gui.forms.options import OptionsForm
from tracestudio.gui.project import Project
from tracestudio.gui.tasks import explain
from tracestudio.gui.widgets import button, caption, label, line_edit, row, scrolled
from tracestudio.io.launch_file import DEFAULT_DEVICE
from tracestudio.trace.device import Device


class DeviceEditor(Dialog):
    def __init__(self, parent: QWidget, base: str = DEFAULT_DEVICE, fields: dict[str, Any] | None = None) -> None:
        super().__init__(parent, "Device", "Use this device")
        self.bases, self._forms = Combo("Start from", [], base, self._load), Slot()
        self.name = line_edit("Preset name", "preset name")
        self.delete = button("Delete preset", self._delete)
        top = row(label("Start from", "muted"), self.bases, self.delete, None)
        self.arrange(top, self._forms, extras=(self.name, button("Save as preset", self._save)))
        self.resize(640, 520)
        self._load(base, fields)

    def choice(self) -> tuple[str, dict[str, Any]]:
        """The device that it started from, and the fields that differ."""
        return self._base, devices.changed_fields(self._device(), devices.find_device(self._base))

    def apply(self) -> None:
        self.choice()

    def _device(self) -> Device:
        require_valid(self)
        return devices.find_device(self._base, self._values)

    def _load(self, base: str, fields: dict[str, Any] | None = None) -> None:
        self.problem.say("")
        try:
            device = devices.find_device(base, fields)
        except Error as error:
            self.problem.say(error)
            base, device = DEFAULT_DEVICE, devices.find_device(DEFAULT_DEVICE)
        self._base, self._values = base, dataclasses.asdict(device)
        self.bases.offer(devices.device_names(), base)
        self.delete.setEnabled(base in devices.saved_devices())
        tabs = QTabWidget()
        for group in dict.fromkeys(option.group for option in options.describe(Device)):
            form = OptionsForm(Device, self._values, group)
            form.setContentsMargins(4, 10, 8, 0)
            tabs.addTab(scrolled(form), caption(group))
        self._forms.fill(tabs)

    def _save(self) -> None:
        name = self.name.text().strip().lower()
        if name in devices.saved_devices() and not ask(self, f"Replace {name}?", "A preset has this name.", "Replace"):
            return
        try:
            if not name:
                raise Error("type a name for the preset")
            self._load(devices.save_device(self._device(), name).stem)
        except (Error, OSError) as error:
            self.problem.say(explain(error))

    def _delete(self) -> None:
        if ask(self, f"Delete {self._base}?", "Launch files that name it will no longer run.", "Delete"):
            devices.remove_device(self._base)
            self._load(DEFAULT_DEVICE)


def edit_device(parent: QWidget, project: Project) -> None:
    """The device that is chosen becomes the project's."""
    job = project.job
    editor = DeviceEditor(parent, job.device, job.device_fields) if job else DeviceEditor(parent)

    def use() -> None:
        if job:
            job.device, job.device_fields = editor.choice()
            project.changed(0)

    editor.main_button.setText("Use this device" if job else "Close")
    editor.accepted.connect(use)
    editor.finished.connect(project.devices_changed)
    editor.open()
