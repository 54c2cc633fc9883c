"""Time the studio: its start, a large trace's first picture, frames at every zoom level, and its longest pauses.

Each measurement runs in a fresh process. Without a display, Qt draws off screen; `xvfb-run` gives it a real one.
"Wall" figures are what a user sees; "CPU" figures count the window's thread alone, and hold on a busy machine too.
"""

import argparse
import json
import os
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

KERNELS = Path(__file__).parent / "kernels"
FRAME_SECONDS = 1 / 60
FRAMES_A_LEVEL = 12  # of panning; as many of zooming lead to the next level
LEVEL_ZOOM = 6
PARTS = ("start", "timeline", "divergence", "memory", "pauses", "tabs")
CROWD_SOURCE = r"""
__global__ void count(int* out) { if (blockIdx.x != 777777 || threadIdx.x) out[blockIdx.x % 1024] += threadIdx.x; }
__global__ void talk(int* out) { printf("thread %d of block %d\n", threadIdx.x, blockIdx.x); }
"""
CROWDS = {
    "a million blocks": 'kernel = "count"\ngrid = 1000000\nblock = 32',
    "20,000 launches": 'kernel = "count"\ngrid = 2\nblock = 64\nrepeat = 20000',
    "a million printed lines": 'kernel = "talk"\ngrid = 4000\nblock = 250',
}


def record(kernel, instructions, path):
    import tracestudio

    workloads, module = (
        runpy.run_path(KERNELS / "workloads.py")["WORKLOADS"],
        tracestudio.load(KERNELS / f"{kernel}.ptx"),
    )

    def launch(scale):
        work = workloads[kernel](scale)
        return module.launch(kernel, work.grid, work.block, work.args)

    run = launch(instructions / launch(1).warp_instructions)
    run.save(path)
    return run.warp_instructions


class Session:
    """The real window, driven from its own thread."""

    def __init__(self):
        from tracestudio.gui.application import create_application
        from tracestudio.gui.window import MainWindow

        self.application, self.window = create_application(), MainWindow()
        self.window.resize(1600, 900)
        self.window.show()
        self.wait(lambda: self.window.windowHandle().isExposed())
        self.window.repaint()
        self.shown_at = time.time()

    def wait(self, done, limit=300):
        """Handle events until `done()`, and return the longest pause in wall and in CPU seconds."""
        longest, deadline = [0.0, 0.0], time.monotonic() + limit
        while True:
            before = time.perf_counter(), time.thread_time()
            time.sleep(0.001)
            self.application.processEvents()
            longest = max(longest[0], time.perf_counter() - before[0]), max(longest[1], time.thread_time() - before[1])
            if done():
                return longest
            if time.monotonic() > deadline:
                raise TimeoutError

    def idle(self):
        from tracestudio.gui.tasks import Task

        return self.wait(lambda: not Task.running)

    def open(self, path, name):
        """Return the view's canvas once it shows a picture."""
        self.window.open_path(path)
        self.wait(lambda: self.window.studio.trace)
        canvas = self.window.view(name).canvas
        self.wait(lambda: canvas.sketch)
        canvas.repaint()
        return canvas

    def frame(self, canvas, move):
        """One frame at 60 a second: the move, the painting, and every event until the next frame."""
        start, cpu = time.perf_counter(), time.thread_time()
        move()
        canvas.repaint()
        self.application.processEvents()
        took = time.perf_counter() - start, time.thread_time() - cpu
        time.sleep(max(FRAME_SECONDS - took[0], 0))
        return took


def measure_start(_):
    return {"shown_at": Session().shown_at, "cpu": time.process_time()}


def measure_view(arguments):
    session = Session()
    session.idle()
    start, cpu = time.perf_counter(), time.process_time()
    canvas = session.open(arguments.trace, arguments.view)
    first = time.perf_counter() - start, time.process_time() - cpu
    session.idle()
    levels, step = [], LEVEL_ZOOM ** (1 / FRAMES_A_LEVEL)
    while True:
        before, point = canvas.shown, canvas.frame.plot.center()
        zoom = canvas.chart.extent.width / before.width
        frames = [
            session.frame(canvas, lambda n=n: canvas.pan(*[12 if n < 8 else -12] * 2)) for n in range(FRAMES_A_LEVEL)
        ]
        frames += [session.frame(canvas, lambda at=point: canvas.zoom(step, step, at)) for _ in range(FRAMES_A_LEVEL)]
        start = time.perf_counter()
        session.wait(lambda: canvas.settled)
        levels.append({"zoom": zoom, "frames": frames, "sharp": time.perf_counter() - start})
        if canvas.shown.width > before.width * 0.99 and canvas.shown.height > before.height * 0.99:
            return {"first": first, "levels": levels}


def measure_pauses(arguments):
    from tracestudio.api.examples import examples

    session, pauses = Session(), {}
    window, studio = session.window, session.window.studio
    session.idle()
    with tempfile.TemporaryDirectory() as folder:
        launch_file = next(each for each in examples() if each.name == "matmul").copy_to(Path(folder))
        side = 16 * max(round(8 * (arguments.instructions / 322_048) ** (1 / 3)), 1)
        launch_file.write_text(launch_file.read_text().replace("n = 128", f"n = {side}"))
        window.open_path(launch_file)
        session.wait(lambda: studio.project.job)
        window.view("timeline")
        session.idle()
        window.run()
        pauses["run and summary"] = session.idle()
        trace = studio.trace
        studio.start("", lambda progress: trace.analyse(["cache"], progress), lambda _: studio.results_changed.emit())
        pauses["analysis"] = session.idle()
        studio.start("", lambda progress: trace.save(Path(folder) / "saved.tstrace", progress))
        pauses["save"] = session.idle()
        task, until = (
            studio.start("", lambda progress: trace.export("macsim", f"{folder}/out", progress)),
            time.time() + 4,
        )
        pauses["MacSim export, first 4 s"] = session.wait(lambda: time.time() > until)
        task.cancel()
        session.idle()
        window.view("timeline").save_picture(Path(folder) / "timeline.png")
        pauses["picture"] = session.idle()
    return pauses


def measure_tabs(arguments):
    """Run a crowded launch file, and visit every tab and dock; then the same on its saved trace."""
    from tracestudio.gui.panels import PANELS

    session, found = Session(), {}
    window, studio = session.window, session.window.studio

    def timed(name, act):
        start, cpu = time.perf_counter(), time.thread_time()
        act()
        own = time.perf_counter() - start, time.thread_time() - cpu
        pauses = own, session.idle(), session.idle()
        found[name] = *map(max, zip(*pauses, strict=True)), time.perf_counter() - start

    def visit(when):
        for panel in PANELS:
            timed(f"{when}: {panel.name}", lambda name=panel.name: window.view(name))
        timed(f"{when}: the last launch", lambda: studio.select(launch=len(studio.trace.launches) - 1))

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "crowd.cu").write_text(CROWD_SOURCE)
        launch = f'source = "crowd.cu"\n[[launches]]\n{CROWDS[arguments.view]}\narguments = ["int32[1024]"]'
        Path(folder, "crowd.toml").write_text(launch)
        window.open_path(Path(folder, "crowd.toml"))
        session.wait(lambda: studio.project.survey)
        timed("run", window.run)
        visit("run")
        saved = Path(folder, "crowd.tstrace")
        timed("save", lambda: studio.start("", lambda progress: studio.trace.save(saved, progress)))
        window.files.trace_path = saved
        timed("open", lambda: window.open_path(saved))
        visit("opened")
    return found


MEASUREMENTS = {"start": measure_start, "view": measure_view, "pauses": measure_pauses, "tabs": measure_tabs}


def in_new_process(home, *words):
    from tracestudio.paths import cache_folder

    environment = os.environ | {"TRACESTUDIO_HOME": home, "TRACESTUDIO_CACHE": str(cache_folder())}
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        environment["QT_QPA_PLATFORM"] = "offscreen"
    command = [sys.executable, __file__, "--measure", *map(str, words)]
    return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def report_view(name, found):
    print(f"\n{name}: first picture {found['first'][0]:.2f} s after opening (CPU {found['first'][1]:.2f} s)")
    print(f"{'zoom':>12} {'median ms':>10} {'worst ms':>9} {'CPU median':>11} {'CPU worst':>10} {'sharp after ms':>15}")
    for level in found["levels"]:
        wall, cpu = ([1000 * frame[side] for frame in level["frames"]] for side in range(2))
        print(
            f"{level['zoom']:>11,.0f}x {statistics.median(wall):10.1f} {max(wall):9.1f}"
            f" {statistics.median(cpu):11.1f} {max(cpu):10.1f} {1000 * level['sharp']:15.0f}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--instructions", type=float, default=100e6, help="warp instructions in the trace")
    parser.add_argument("--kernel", default="sgemm", choices=sorted(path.stem for path in KERNELS.glob("*.ptx")))
    parser.add_argument("--trace", type=Path, help="use this file, and record it first if it is missing")
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--measure", choices=MEASUREMENTS, help=argparse.SUPPRESS)
    parser.add_argument("--view", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        print(json.dumps(MEASUREMENTS[arguments.measure](arguments)), flush=True)
        os._exit(0)
    wanted = arguments.only or PARTS
    with tempfile.TemporaryDirectory() as home:
        if "start" in wanted:
            starts = [(time.time(), in_new_process(home, "start")) for _ in range(3)]
            wall, cpu = min((found["shown_at"] - start, found["cpu"]) for start, found in starts)
            print(f"Window up in {wall:.2f} s (CPU {cpu:.2f} s), the best of three")
        trace = arguments.trace or Path(home) / "large.tstrace"
        for name in (each for each in wanted if each not in ("start", "pauses", "tabs")):
            if not trace.exists():
                count = record(arguments.kernel, arguments.instructions, trace)
                print(f"{arguments.kernel}: {count:,} warp instructions in {trace.stat().st_size / 1e6:.1f} MB")
            report_view(name, in_new_process(home, "view", "--view", name, "--trace", trace))
        if "pauses" in wanted:
            print("\nLongest pause of the window's thread, on the matmul example at that size")
            for name, (wall, cpu) in in_new_process(home, "pauses", "--instructions", arguments.instructions).items():
                print(f"  {name:26} {1000 * wall:5.0f} ms (CPU {1000 * cpu:.0f} ms)")
        for crowd in CROWDS if "tabs" in wanted else ():
            print(f"\nThe steps with the longest pauses, and the slowest ones, with {crowd}")
            steps = in_new_process(home, "tabs", "--view", crowd)
            worst = [sorted(steps, key=lambda name: -steps[name][column])[:5] for column in (1, 2)]
            for name in dict.fromkeys(worst[0] + worst[1]):
                wall, cpu, took = steps[name]
                print(f"  {name:26} {1000 * wall:5.0f} ms (CPU {1000 * cpu:.0f} ms), done after {took:.2f} s")


if __name__ == "__main__":
    main()
