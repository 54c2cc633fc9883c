"""What each instruction means, written once. A file holds one family; `definition.py` explains the notation."""
