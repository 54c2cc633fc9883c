import re
from pathlib import Path

import pytest

from tracestudio.io.launch_file import read_launch_file


def blocks(page, language):
    text = (Path(__file__).parents[2] / "docs" / f"{page}.md").read_text()
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


@pytest.mark.parametrize("page", ["command-line", "sweeps"])
def test_the_commands_work(command, page, monkeypatch):
    monkeypatch.setattr("os.process_cpu_count", lambda: 1)
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    assert lines
    for line in lines:
        command(line.removeprefix("tracestudio ").partition("#")[0])


def test_the_launch_files_work(command):
    command("examples vector_add --copy .")
    *kernels, program = blocks("launch-files", "toml")
    for text in kernels:
        Path("k.toml").write_text(text)
        command("run k.toml -q")
    Path("k.toml").write_text(program)
    assert read_launch_file(Path("k.toml")).program.arguments == ["input.txt", "64"]


def test_the_script_works(command):
    (script,) = blocks("python-api", "python")
    exec(script, {})
    assert Path("scale_for_macsim/kernel_config.txt").exists()
