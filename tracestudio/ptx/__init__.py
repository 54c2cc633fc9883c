"""PTX text to a typed module: grammar, names, control flow and line information."""
