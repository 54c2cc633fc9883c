"""Files: traces, launch and device files, and other tools' formats."""
