"""Run every benchmark in turn, which takes about ten minutes. Nothing else should run meanwhile."""

import subprocess
import sys
from pathlib import Path

RUNS = [
    "engine.py",
    "engine.py --scale 0.01",
    "engine.py --scale 10",
    "unseen.py",
    "instructions.py",
    "features.py",
    "generators.py",
    "export.py",
    "scale.py",
    "program_calls.py",
    "debugger.py",
    "gui.py",
]

if __name__ == "__main__":
    failed = []
    for each in RUNS:
        print(f"\n## {each}\n", flush=True)
        if subprocess.run([sys.executable, *each.split()], cwd=Path(__file__).parent, check=False).returncode:
            failed.append(each)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
