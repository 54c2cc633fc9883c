"""Fill in `observed` for the cases of the given JSON files. It needs an H100, Nsight Compute and CuPy.

python record.py calibration.json mixed.json
"""

import csv
import json
import subprocess
import sys
from pathlib import Path

METRICS = {
    "registers_per_thread": "launch__registers_per_thread",
    "theoretical_occupancy_percent": "sm__maximum_warps_per_active_cycle_pct",
    "l1_hit_percent": "l1tex__t_sector_hit_rate.pct",
    "l2_hit_percent": "lts__t_sector_hit_rate.pct",
    "elapsed_cycles": "gpc__cycles_elapsed.max",
    "duration_ns": "gpu__time_duration.sum",
    "warp_instructions": "smsp__inst_executed.sum",
    "dram_read_bytes": "dram__bytes_read.sum",
    "dram_write_bytes": "dram__bytes_write.sum",
}


def launch_each_twice(path):
    import cupy
    import numpy as np

    for case in json.loads(path.read_text())["cases"]:
        (launch,) = case["launches"]
        kernel = cupy.RawModule(path=str(path.parent / case["ptx"])).get_function(launch["kernel"])
        for _ in range(2):
            buffers = {name: cupy.zeros(each["zeros"], each["dtype"]) for name, each in case["buffers"].items()}
            args = [
                buffers[a["buffer"]] if "buffer" in a else np.dtype(a["dtype"]).type(a["value"]) for a in launch["args"]
            ]
            kernel(tuple(launch["grid"]), tuple(launch["block"]), tuple(args), shared_mem=launch["shared_bytes"])
            cupy.cuda.Device().synchronize()


def record(path):
    command = ["ncu", "--csv", "--page=raw", "--print-units=base", "--clock-control=none"]
    command += [f"--metrics={','.join(METRICS.values())}", sys.executable, __file__, "--launch", str(path)]
    lines = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    rows = list(csv.DictReader(line for line in lines if line.startswith('"')))[1:]  # the first has the units
    suite = json.loads(path.read_text())
    for case, first, second in zip(suite["cases"], rows[::2], rows[1::2], strict=True):
        case["observed"] = {key: json.loads(first[name].replace(",", "")) for key, name in METRICS.items()}
        case["observed"]["elapsed_cycles_second_run"] = int(second[METRICS["elapsed_cycles"]].replace(",", ""))
    path.write_text('{"cases": [\n' + ",\n".join(map(json.dumps, suite["cases"])) + "\n]}\n")


if __name__ == "__main__":
    if sys.argv[1] == "--launch":
        launch_each_twice(Path(sys.argv[2]))
    else:
        for name in sys.argv[1:]:
            record(Path(name))
