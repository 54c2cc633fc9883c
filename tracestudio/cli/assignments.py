"""The NAME=VALUE options of several commands."""

import argparse


def assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name.strip() and equals):
        raise argparse.ArgumentTypeError(f"{text!r} must have the form NAME=VALUE")
    return name.strip(), value.strip()
