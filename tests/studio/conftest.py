import gc

import pytest
from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QApplication, QDialog, QFileDialog, QMessageBox
from windows import settle

from tracestudio.gui import settings
from tracestudio.gui.window import MainWindow

SCALE = """\
__constant__ float offset;
struct Range { int low; int high; };
template <class T, int N> __global__ void fill(T* out) { out[threadIdx.x] = N; }
__global__ void scale(const float* in, float* out, float factor, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n)
    out[i] = in[i] * factor + offset;
}
__global__ void __launch_bounds__(64) width(int* out, Range range) { *out = range.high - range.low; }
"""


@pytest.fixture(scope="module")
def shared_window(qapp):
    gc.disable()  # as in the application: a worker's thread must not collect widgets
    settings.store().clear()
    window = MainWindow()
    window.resize(1366, 768)
    window.show()
    yield window
    window.studio.project.open(None)
    settle(window)
    window.hide()
    window.deleteLater()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    gc.collect()
    gc.enable()


@pytest.fixture
def window(shared_window, qtbot):
    """One window serves a module's tests, since dressing a new one is slow. Nothing is open in it."""
    yield shared_window
    for dialog in shared_window.findChildren(QDialog):
        dialog.reject()
    shared_window.runner.abandon()
    shared_window.studio.outcome = None
    shared_window.studio.project.open(None)
    shared_window.studio.show_trace(None)
    settle(shared_window)


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "scale.cu"
    path.write_text(SCALE)
    return path


class User:
    """Answers the window's modal questions and file dialogs."""

    def __init__(self):
        self.answer, self.path, self.questions = None, "", []

    def reply(self, box):
        self.questions.append(box.text())
        next(each for each in box.buttons() if each.text().replace("&", "") == self.answer).click()
        QApplication.processEvents()


@pytest.fixture(autouse=True)
def user(monkeypatch):
    made = User()
    monkeypatch.setattr(QMessageBox, "exec", lambda box: made.reply(box))
    for name in ("getOpenFileName", "getSaveFileName"):
        monkeypatch.setattr(QFileDialog, name, lambda *arguments, **keywords: (str(made.path), ""))
    return made
