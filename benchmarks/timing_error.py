"""The timing model's error against the recordings: `python benchmarks/timing_error.py [FILE OR CASE]...`"""

import dataclasses
import statistics
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from cases import cases

from tracestudio import Device

H100 = Device()
H200 = dataclasses.replace(H100, memory_clock_mhz=3750)  # the same chip, with 4.8 TB/s for 3.35 by the data sheets


def _group(file: str) -> str:
    return "held out" if file == "held_out" else "calibration, H200" if file.startswith("h200") else "calibration, H100"


def main() -> None:
    errors: dict[str, list[float]] = {}
    for case in cases("timing/*"):
        name, observed = case.spec["name"], case.spec.get("observed")
        if not observed:  # tests/corpus/timing/record.py fills it in
            continue
        if sys.argv[1:] and not any(word == case.path.stem or name.startswith(word) for word in sys.argv[1:]):
            continue
        group, on_h200 = _group(case.path.stem), case.path.stem.startswith(("h200", "held_out"))
        (run,) = case.run(generators=["timing"], record=False, device=H200 if on_h200 else H100)
        if run.results["timing"].error:
            sys.exit(run.results["timing"].error)
        error = run.metrics["cycles"] / observed["elapsed_cycles"] - 1
        errors.setdefault(group, []).append(abs(error))
        pairs = (f"{run.metrics[key]:3.0f}/{observed[key]:<3.0f}" for key in ("l1_hit_percent", "l2_hit_percent"))
        busiest = run.results["timing"].metrics["busiest_resource_percent"]
        print(
            f"{name:26} {observed['elapsed_cycles']:>9} {error:+5.0%}  hits",
            *pairs,
            f"{busiest.value:3.0f}%",
            busiest.label[18:],
            flush=True,
        )
    for group, each in errors.items():
        print(f"{group}: {len(each)} cases, median error {statistics.median(each):.1%}, largest {max(each):.1%}")


if __name__ == "__main__":
    main()
