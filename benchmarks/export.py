"""Time saving, opening, exporting, importing and checking the traces of the kernels of `kernels/`.

`x Ocelot` sets a run plus its MacSim export against Ocelot's `macsim` mode, each as a multiple of scalar C on its own
machine, so it is an estimate and needs gcc. Rates are million warp instructions a second.
"""

import argparse
import json
import runpy
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

from engine import KERNELS, as_c, best_of, yardstick

import tracestudio

OTHER_FORMATS = "macsim-nvbit", "perfetto", "csv"


def measure(name, work, c_function, peer, folder, clock, everything):
    module, row = tracestudio.load(KERNELS / f"{name}.ptx"), {}

    def timed(action):
        return best_of(1, lambda _: action(), (), clock)[0]

    def launch(arguments, **options):
        return module.launch(name, work.grid, work.block, arguments, **options)

    c_seconds, _, _ = best_of(5, lambda arguments: c_function(*map(as_c, arguments)), work.args, clock)
    run_seconds, run, _ = best_of(2, launch, work.args, clock)
    millions, saved = run.warp_instructions / 1e6, folder / "k.tstrace"
    export_seconds = timed(lambda: run.export("macsim", folder / "macsim"))
    scale = run.warp_instructions / peer["warp_instructions"]
    size = sum(file.stat().st_size for file in (folder / "macsim").glob("*/*"))
    row["x Ocelot"] = peer["macsim"]["ratio_to_c"] * c_seconds / (run_seconds + export_seconds)
    row["x its size"], row["macsim"] = size / scale / peer["macsim"]["bytes_written"], millions / export_seconds
    row["save"] = millions / timed(lambda: run.save(saved))
    row["bytes/instr"] = saved.stat().st_size / run.warp_instructions
    row["read"] = millions / timed(lambda: sum(1 for _ in tracestudio.open(saved).launches[0].chunks))
    row["checks"] = millions / best_of(2, lambda each: launch(each, generators=["checks"]), work.args, clock)[0]
    if everything:
        row["import"] = millions / timed(lambda: tracestudio.open(folder / "macsim"))
        for format in OTHER_FORMATS:
            row[format] = millions / timed(lambda format=format: run.export(format, folder / format))
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="of each kernel's work")
    parser.add_argument("--all", action="store_true", help="also import, and export the other formats")
    parser.add_argument("--cpu", action="store_true", help="CPU time of all threads in place of wall time")
    options = parser.parse_args()
    workloads, c = runpy.run_path(str(KERNELS / "workloads.py"))["WORKLOADS"], yardstick()
    peers, rows = json.loads((KERNELS / "peers.json").read_text())["kernels"], []
    clock = time.process_time if options.cpu else time.perf_counter
    # The files go only at the end, since creating files just after deleting many is slow on ext4.
    with tempfile.TemporaryDirectory() as scratch:

        def row_of(name, scale):
            folder = Path(tempfile.mkdtemp(dir=scratch))
            return measure(name, workloads[name](scale), getattr(c, name), peers[name], folder, clock, options.all)

        headings = list(row_of("reduce", 0.01))  # loads the compiled code
        print(f"{'':14}" + "".join(f"{heading:>13}" for heading in headings))
        for name in workloads:
            rows.append(row_of(name, options.scale))
            print(f"{name:14}" + "".join(f"{value:13.2f}" for value in rows[-1].values()), flush=True)
        means = [geometric_mean(row[heading] for row in rows) for heading in headings]
        print(f"{'geometric mean':14}" + "".join(f"{mean:13.2f}" for mean in means), flush=True)


if __name__ == "__main__":
    main()
