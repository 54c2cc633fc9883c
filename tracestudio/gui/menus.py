"""The window's commands, and where they stand in its menus and its toolbar."""

from typing import NamedTuple


class Command(NamedTuple):
    """`name` is the window's method. `needs` is "job", "trace" or "run", or nothing."""

    name: str
    text: str
    shortcut: str = ""
    icon: str = ""
    needs: str = ""


# None is a separator, and a text the title of a submenu that the window fills.
MENUS: dict[str, tuple[Command | str | None, ...]] = {
    "&File": (
        Command("open", "&Open…", "Ctrl+O", "open"),
        "Open &recent",
        None,
        Command("import_ocelot", "Import configure.ocelot…", needs="job"),
        Command("import_macsim", "Import a MacSim trace…"),
        None,
        Command("save", "&Save", "Ctrl+S", "save", "job"),
        Command("save_as", "Save the launch file &as…", "Ctrl+Shift+S", needs="job"),
        Command("save_trace", "Save the &trace…", "Ctrl+T", needs="trace"),
        Command("export", "&Export…", "Ctrl+E", "export", "trace"),
        None,
        Command("close", "&Quit", "Ctrl+Q"),
    ),
    "&Run": (
        Command("run", "&Run", "F5", "run", "job"),
        Command("stop", "&Stop", "Shift+F5", "stop", "run"),
        Command("analyse", "&Analyse the trace…", "Ctrl+G", needs="trace"),
        None,
        Command("keep_baseline", "&Keep as the baseline", "Ctrl+B", needs="trace"),
        Command("open_baseline", "Open a &baseline…"),
    ),
    "&Debug": (
        Command("debug", "&Debug", "F6", "debug", "job"),
        Command("toggle_breakpoint", "Set or clear a &breakpoint", "F9", needs="job"),
        None,
    ),
    "&View": (
        Command("go_back", "&Back", "Alt+Left", "back"),
        Command("go_forward", "&Forward", "Alt+Right", "forward"),
        None,
        "&Tabs",
        "&Docks",
        Command("reset_layout", "&Reset the layout"),
        None,
        Command("switch_theme", "Switch between &light and dark", "Ctrl+Shift+L", "theme"),
    ),
    "&Tools": (Command("edit_devices", "&Devices…"), Command("manage_plugins", "&Plugins…")),
    "&Help": (Command("show_keys", "&Keys and mouse", "F1"), Command("about", "&About")),
}
COMMANDS = [entry for entries in MENUS.values() for entry in entries if isinstance(entry, Command)]
TOOLBAR = ("open", "save", "export", None, "run", "stop", "debug", None, "go_back", "go_forward")
LABELLED_IN_TOOLBAR = ("open", "save", "export", "run", "stop", "debug")
