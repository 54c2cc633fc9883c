import copy
import random
import tomllib
from datetime import date

import tomli_w

import tracestudio
from tracestudio.api.examples import FOLDER
from tracestudio.api.jobs import Job
from tracestudio.api.settings import usable_generators

SEED = tomllib.loads(f"""
    source = '{FOLDER / "bfs.cu"}'
    parameters.n = 4
    device = {{preset = "v100", sm_count = 2}}
    generators.activity.simd_width = 8
    compiler = {{includes = [], debug = false}}
    buffers.a = {{type = "int32", shape = ["${{n}}", 2], contents = "random", seed = 1, low = 0, high = 4}}
    buffers.b = {{type = "float16", length = 4, start = 1, step = 2, address = 4096}}
    buffers.c = {{type = "uint8", values = [1, 2]}}
    [[launches]]
    kernel = "bfs_level"
    grid = [1, 1]
    repeat = 2
    arguments = [{{buffer = "a", offset = 4}}, {{length = 2, value = 1}},
                 {{struct = ["int32:1", "int32:2"]}}, {{bytes = "00000000"}}, 0]
""")
ODD = [
    0,
    -1,
    1.5,
    True,
    2**62,
    1e308,
    float("nan"),
    float("inf"),
    "",
    "x",
    "9" * 5000,
    "9" * 400,
    "\0",
    "~x",
    "0x",
    "_",
]
ODD += [
    "${n % 0}",
    "${",
    "${max()}",
    "int8[0]",
    "[1]=nan",
    "u8[2]=range(inf)",
    "f16[1]=random(0,0,1e9)",
    "{}",
    "@",
    "a.npy",
]
ODD += [[], [[]], [1, "x"], [1] * 70, {}, {"a": {}}, {"struct": 1}, {"values": []}, {"path": "."}, date(2000, 1, 1)]


def places(content):
    for key in content if isinstance(content, dict) else range(len(content)):
        yield content, key
        if isinstance(content[key], dict | list):
            yield from places(content[key])


def test_a_damaged_launch_file_gives_only_our_errors(tmp_path):
    chance, path, trials, accepted = random.Random(1), tmp_path / "k.toml", 300, 0
    for _ in range(trials):
        content = copy.deepcopy(SEED)
        holder, key = chance.choice(list(places(content)))
        holder[key] = chance.choice(ODD)
        path.write_text(tomli_w.dumps(content))
        try:
            usable_generators(launch_file := tracestudio.read_launch_file(path))
            Job(launch_file)
            accepted += 1
        except tracestudio.Error:
            continue
    assert 0 < accepted < trials
