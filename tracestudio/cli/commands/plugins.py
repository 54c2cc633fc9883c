"""List, install, remove, enable, disable and create plugins."""

import argparse
import shlex
from pathlib import Path

from tracestudio import options
from tracestudio.cli.terminal import ProgressLine, printable, table
from tracestudio.plugins import manager, registry


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(action=_list)
    actions = parser.add_subparsers(metavar="ACTION")
    actions.add_parser("list", help="the installed plugins, with their errors")
    actions.add_parser("generators", help="all the generators and their options").set_defaults(action=_generators)
    install = actions.add_parser("install", help="install a plugin for this user")
    install.add_argument("source", help="a folder, a wheel, a git URL, a package name or a .py file")
    install.add_argument("-e", "--editable", action="store_true", help="use the files where they lie")
    install.set_defaults(action=_install)
    for name, action, help in (
        ("remove", _remove, "remove a plugin and the libraries that it brought"),
        ("enable", _enable, "load a plugin again"),
        ("disable", _disable, "keep a plugin, but do not load it"),
        ("new", _new, "write a package with a working generator and a test in the folder NAME"),
    ):
        subparser = actions.add_parser(name, help=help)
        subparser.add_argument("name", metavar="NAME")
        subparser.set_defaults(action=action)


def run(arguments: argparse.Namespace) -> int | None:
    return arguments.action(arguments)


def _describe(plugin: manager.Plugin) -> list[str]:
    state = f"switched off: {plugin.error}" if plugin.error else ", ".join(plugin.contributes) or "disabled"
    return [plugin.name, plugin.version or "-", state]


def _list(arguments: argparse.Namespace) -> None:
    rows = [_describe(plugin) for plugin in manager.list_plugins()]
    print(table(rows) or "No plugins are installed. `tracestudio plugins generators` lists what is built in.")


def _generators(arguments: argparse.Namespace) -> None:
    for name, kind in sorted(registry.generators().items()):
        summary = (kind.__doc__ or "").strip().partition("\n")[0]
        print(printable(f"{name}{' (on by default)' * kind.on_by_default}: {summary}"))
        rows = [
            [f"    {name}.{each.name}={each.default}", each.label + (f" ({each.unit})" if each.unit else "")]
            for each in options.describe(kind.Options)
        ]
        if rows:
            print(table(rows))


def _install(arguments: argparse.Namespace) -> int:
    with ProgressLine() as progress:
        installed = manager.install(arguments.source, arguments.editable, progress)
    for plugin in installed:
        print(printable(f"Installed {plugin.name}: {_describe(plugin)[-1]}"))
    return int(any(plugin.error for plugin in installed))


def _remove(arguments: argparse.Namespace) -> None:
    manager.remove(arguments.name)
    print(f"Removed {arguments.name}")


def _enable(arguments: argparse.Namespace) -> None:
    manager.set_enabled(arguments.name, True)
    print(printable(registry.why_absent(arguments.name)) or f"Enabled {arguments.name}")


def _disable(arguments: argparse.Namespace) -> None:
    manager.set_enabled(arguments.name, False)
    print(f"Disabled {arguments.name}")


def _new(arguments: argparse.Namespace) -> None:
    manager.create(folder := Path(arguments.name))
    print(f"Wrote {folder}. To try it:")
    print(f"  tracestudio plugins install -e {shlex.quote(str(folder))}")
    print(f"  tracestudio run mandelbrot -g {folder.absolute().name}")
