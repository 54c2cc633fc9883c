"""These run pip. With the dev extra installed, they need no package index."""

import importlib.util
import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import tracestudio
from tracestudio.api.examples import find_example
from tracestudio.cli.main import main
from tracestudio.plugins import discovery, manager, registry

ROOT = Path(__file__).parents[2]
GUIDE = (ROOT / "docs" / "writing-plugins.md").read_text()
PAGES = re.search(r"```python\n(.*?)```", GUIDE, re.DOTALL)[1]


def transposed(*generators):
    launch_file = find_example("transpose").read()
    launch_file.generators = {name: {} for name in generators}
    return tracestudio.run_job(launch_file)


@pytest.fixture(autouse=True)
def build_with_what_is_installed(monkeypatch):
    if importlib.util.find_spec("hatchling") and importlib.util.find_spec("editables"):
        monkeypatch.setenv("PIP_NO_BUILD_ISOLATION", "0")  # pip reads this variable inverted


@pytest.fixture
def wheel(tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", tmp_path.as_uri())

    def write(name, code, requires=(), is_plugin=True):
        path, info = tmp_path / f"{name}-1.0-py3-none-any.whl", f"{name}-1.0.dist-info"
        needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr(f"{name}.py", code)
            archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n{needs}")
            archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            archive.writestr(f"{info}/entry_points.txt", f"[tracestudio]\n{name} = {name}\n" * is_plugin)
            archive.writestr(f"{info}/RECORD", "")
        return path

    return write


def test_the_guide():
    Path("pages.py").write_text(PAGES)
    for line in re.search(r"```sh\n(.*?)```", GUIDE, re.DOTALL)[1].splitlines():
        assert main(shlex.split(line)[1:]) == 0
    result = tracestudio.open("pages.tstrace").launches[0].results["pages"]
    assert result.metrics["pages"].value == 8
    assert result.series[0].y["accesses"].tolist() == [65536 // 4] * 8


def test_a_file_is_reloaded_disabled_and_removed():
    (path := Path("pages.py")).write_text(PAGES)
    assert manager.install("pages.py", editable=True)[0].contributes == ("generator pages",)
    path.write_text(PAGES.replace('name = "pages"', 'name = "other"'))
    manager.reload()
    assert "other" in registry.generators() and "pages" not in registry.generators()
    manager.set_enabled("Pages", False)
    assert "other" not in registry.generators() and "tracestudio_plugin_pages" not in sys.modules
    manager.set_enabled("pages", True)
    assert "other" in registry.generators()
    manager.remove("pages")
    assert not manager.list_plugins() and path.exists()


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("\nimport absent_library", "No module named 'absent_library' (pages.py:2)"),
        ("raise SystemExit(3)", "SystemExit: 3"),
        ("def (", "SyntaxError"),
        ("", "contributes nothing"),
        (PAGES.replace("API = 1", "API = 2"), "wants version 2"),
        (PAGES.replace("[Pages]", "[Pages, 1 / 0]"), "ZeroDivisionError"),
        (PAGES.replace("[Pages]", "[Pages, int]"), "not a subclass of Generator"),
        (PAGES.replace('name = "pages"', 'name = "memory"'), "a generator called memory already"),
        (PAGES.replace("def end_launch", "def finish"), "lacks the method end_launch"),
        (PAGES.replace("tracestudio_generators", "tracestudio_generator"), "unknown hook"),
    ],
    ids=lambda text: text[:20],
)
def test_a_broken_plugin_is_named_and_the_run_survives(code, error):
    Path("pages.py").write_text(code)
    (plugin,) = manager.install("pages.py")
    assert error in plugin.error
    outcome = transposed("pages", "memory")
    assert list(outcome.trace.launches[0].results) == ["memory"]
    assert error in outcome.notes[0]


def test_only_missing_libraries_are_fetched(wheel):
    wheel("fresh_library", "", ["numpy"], is_plugin=False)
    wheel("needy", "import fresh_library\n" + PAGES, ["tracestudio", "numba", "fresh-library", "absent; extra == 'x'"])
    (plugin,) = manager.install("needy")
    assert (plugin.error, plugin.version) == ("", "1.0")
    assert [each.name for each in discovery.packages_in(plugin.found.folder / "libraries")] == ["fresh_library"]

    wheel("numpy", "", is_plugin=False)
    with pytest.raises(tracestudio.Error, match=r"(?s)conflict.*numpy<2"):
        manager.install(str(wheel("needy", "", ["numpy<2"])))
    assert [each.name for each in discovery.plugin_folder().iterdir()] == ["needy"]
    manager.reload()
    assert "pages" in registry.generators()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("NumPy>=2", "never replaces"),
        ("./absent", "is no folder"),
        ("--index-url=x", "is no folder"),
        ("a.py", "no file"),
    ],
)
def test_refusals(source, message):
    with pytest.raises(tracestudio.Error, match=message):
        manager.install(source)


def test_a_package_from_plain_pip_is_found(wheel, tmp_path):
    zipfile.ZipFile(wheel("plain", PAGES)).extractall(tmp_path / "site")
    sys.path.append(str(tmp_path / "site"))
    manager.reload()
    assert "pages" in registry.generators()
    with pytest.raises(tracestudio.Error, match="pip uninstall plain"):
        manager.remove("plain")


def test_a_new_package_passes_its_test_and_installs_from_git(tmp_path):
    assert main(["plugins", "new", "my-lanes"]) == 0
    assert main(["plugins", "new", "my-lanes"]) == 1
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    tests = [sys.executable, "-m", "pytest", "-p", "no:pytest-qt", "-p", "no:hypothesispytest"]
    for command in (["git", "init"], ["git", "add", "."], ["git", *identity, "commit", "-m", "Start"], tests):
        subprocess.run(command, cwd="my-lanes", check=True, capture_output=True)
    manager.install((tmp_path / "my-lanes").as_uri())
    assert transposed("my-lanes").trace.launches[0].results["my-lanes"].series[0].title == "Active lanes"


def test_the_example_package(qtbot):
    from tracestudio.gui.studio import Studio

    (plugin,) = manager.install(str(ROOT / "examples" / "strides"), editable=True)
    assert plugin.contributes == ("generator strides", "exporter strides", "view strides")
    trace, pairs = transposed("strides").trace, 256 * 256 // 32 * 31
    trace.export("strides", "strides.csv")
    assert Path("strides.csv").read_text().split() == ["launch,stride,pairs", f"0,4,{pairs}", f"0,1024,{pairs}"]
    view = registry.views()["strides"](None).create(studio := Studio())
    qtbot.addWidget(view)
    studio.show_trace(trace)
    assert view.item(1).text() == f"1,024 bytes: {pairs:,} pairs of lanes"
