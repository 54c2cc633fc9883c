"""List the devices, show one, or save an edited one."""

import argparse
import dataclasses

import tomli_w

from tracestudio import options
from tracestudio.api import devices
from tracestudio.cli.assignments import assignment
from tracestudio.cli.terminal import printable, table
from tracestudio.errors import Error
from tracestudio.io.device_file import FORMAT
from tracestudio.trace.device import Device


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", help="print this preset, saved device or file as a device file")
    parser.add_argument("--set", type=assignment, action="append", default=[], metavar="FIELD=VALUE", help="edit it")
    parser.add_argument("--save", metavar="NAME", help="keep it under this name, for --device and the studio")
    parser.add_argument("--remove", action="store_true", help="delete this saved device")


def run(arguments: argparse.Namespace) -> None:
    if not arguments.name:
        if arguments.set or arguments.save or arguments.remove:
            raise Error("name a device first, as in: tracestudio devices h100 --set sm_count=16 --save small")
        print(table([["NAME", "PRODUCT", "CAPABILITY", "SMS", ""], *map(_row, devices.device_names())]))
    elif arguments.remove:
        devices.remove_device(arguments.name)
        print(f"Removed {arguments.name}")
    else:
        device = devices.find_device(arguments.name, dict(arguments.set))
        print(f"Saved {devices.save_device(device, arguments.save)}" if arguments.save else _as_file(device))


def _row(name: str) -> list[str]:
    try:
        device = devices.find_device(name)
    except Error as error:
        return [name, "", "", "", str(error)]
    capability, kind = f"{device.compute_major}.{device.compute_minor}", "" if name in devices.presets() else "saved"
    return [name, device.product, capability, str(device.sm_count), kind]


def _as_file(device: Device) -> str:
    values = dataclasses.asdict(device)
    rows = [
        [tomli_w.dumps({each.name: values[each.name]}).strip(), f"# {each.label}" + f" ({each.unit})" * bool(each.unit)]
        for each in options.describe(Device)
    ]
    return printable(f"format = {FORMAT}\n{table(rows)}")
