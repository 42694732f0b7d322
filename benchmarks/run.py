"""dshpm beside `dsh plugin` and bare pnpm: whole processes, a warm store, a loopback registry, paired runs, medians.

    .venv/bin/python benchmarks/run.py [--runs N] [peer] [others] [scale] [audit]

It needs what `python scripts/test.py` installs, and Linux, for the peak memory of one process.
"""

import argparse
import json
import random
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path[:0] = [str(Path(__file__).resolve().parent.parent / folder) for folder in ("scripts", "tests")]

import environment
from support.github import GitHub
from support.plugins import bundle, write
from support.registry import Registry
from support.world import World

DSHPM = environment.BIN / "dshpm"
DSH_PLUGIN = [environment.newer_host(), "plugin", "--profile", "web"]
PEAK = """
import atexit, re, sys
atexit.register(lambda: print(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1], file=sys.stderr))
from dsh_pm.cli.main import main
main()
"""
BASE = [f"base-{number}" for number in range(5)]
TEN = [f"new-{number}" for number in range(10)]


class Bench:
    def __init__(self, scratch, runs):
        for name in ("registry", "github"):
            (scratch / name).mkdir()
        self.scratch, self.runs, self.count = scratch, runs, 0
        self.registry, self.github = Registry(scratch / "registry"), GitHub(scratch / "github")
        self.registry.publish(*map(bundle, BASE + TEN))

    def world(self, pnpm=12):
        self.count += 1
        world = World(self.scratch / str(self.count), self.scratch / "machine", self.registry, self.github).use(
            pnpm=pnpm
        )
        (world.bin / "pnpm").symlink_to(world.pnpm)
        del world.env["DSHPM_PNPM"]
        return world

    def medians(self, world, *contenders, fresh=False, runs=None):
        """Seconds for each list of commands, in turns, each from the same home. A first round warms the caches."""
        start, times = world.folder / "start", [[] for _ in contenders]
        shutil.copytree(world.home, start, symlinks=True)
        for _ in range((runs or self.runs) + 1):
            for commands, samples in zip(contenders, times, strict=True):
                restore(world, start)
                if fresh:
                    shutil.rmtree(world.home)
                began = time.perf_counter()
                done = [world.execute(command) for command in commands]
                samples.append(time.perf_counter() - began)
                assert all(run.status == 0 for run in done), done
        restore(world, start)
        shutil.rmtree(start)
        return [statistics.median(samples[1:]) for samples in times]


def restore(world, start):
    shutil.rmtree(world.home, ignore_errors=True)
    shutil.copytree(start, world.home, symlinks=True)


def megabytes(world, *arguments):
    run = world.execute([sys.executable, "-c", PEAK, *arguments])
    assert run.status == 0, run.text
    return int(run.err.split()[-1]) / 1024


def table(*titles):
    print("\n| " + " | ".join(titles) + " |\n|" + "---|" * len(titles))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def ms(seconds):
    return f"{seconds * 1000:,.0f} ms"


def peer(bench):
    table("pnpm", "command", "dshpm", "dsh plugin", "bare pnpm", "times faster")
    tasks = {
        "add": ["add", TEN[0]],
        "add again": ["add", BASE[0]],
        "list": ["list"],
        "remove": ["remove", BASE[0]],
        "add 10": ["add", *TEN],
    }
    for major in (11, 12):
        world = bench.world(major)
        world.run("add", *BASE)
        for name, words in tasks.items():
            ours, theirs, floor = bench.medians(
                world, [[DSHPM, *words]], [[*DSH_PLUGIN, *words]], [["pnpm", "-C", world.profile, *words]]
            )
            row(major, name, ms(ours), ms(theirs), ms(floor), f"{theirs / ours:.2f}")
        write(world.work, {"ten.yml": json.dumps(TEN)})
        ours, theirs = bench.medians(
            world, [[DSHPM, "sync", "ten.yml"]], [[*DSH_PLUGIN, "add", name] for name in TEN], fresh=True, runs=2
        )
        row(major, "sync of 10, beside ten adds", ms(ours), ms(theirs), "", f"{theirs / ours:.2f}")


def others(bench):
    table("command", "time", "beside", "time", "ratio", "peak memory")
    world, rng = bench.world(), random.Random(1)
    words = [f"word{number}" for number in range(3000)] + ["memory"] * 5
    entries = [
        {
            "name": f"dsh-{rng.choice(words)}-{number}",
            "description": {
                "en": " ".join(rng.choices(words, k=22)),
                "zh": "".join(rng.choices("插件记忆会话工具模型", k=60)),
            },
            "url": f"https://github.com/owner/repo-{number}",
            "install": f"dsh plugin --profile web add github:owner/repo-{number}",
        }
        for number in range(10_000)
    ]
    write(world.work, {"ten.yml": json.dumps(TEN), "index.json": json.dumps({"plugins": entries})})
    world.env["DSHPM_CATALOG"] = str(world.work / "index.json")
    world.run("sync", "ten.yml")
    for label, command in (("no-op sync of 10", ["sync", "ten.yml"]), ("search of 10,000", ["search", "memory"])):
        ours, base = bench.medians(world, [[DSHPM, *command]], [[DSHPM, "list"]], runs=3 * bench.runs)
        row(label, ms(ours), "list", ms(base), f"{ours / base:.2f}", f"{megabytes(world, *command):.0f} MB")
    world = sized(bench, plugins=50, rows=0)
    ours, base = bench.medians(
        world, [[DSHPM, "doctor"]], [[environment.newer_host(), "--profile", "web", "--dump-config"]]
    )
    row(
        "doctor on 50 plugins",
        ms(ours),
        "dsh --dump-config",
        ms(base),
        f"{ours / base:.2f}",
        f"{megabytes(world, 'doctor'):.0f} MB",
    )


def sized(bench, plugins, rows):
    world, names = bench.world(), [f"many-{number}" for number in range(plugins)]
    bench.registry.publish(*map(bundle, names))
    world.run("add", *names)
    row_text = "- insert:\n    - id: mcp-{0}\n      name: '@deepseek-ai/dsh-mcp-client'\n      config:\n        serverName: s{0}\n"
    world.patch.write_text("".join(map(row_text.format, range(rows))) or "[]\n")
    return world


def scale(bench):
    commands = (["doctor"], ["config", "set", "many-0", "a", "1"], ["add", TEN[0]], ["remove", "many-1"])
    table("plugins", "patch rows", "doctor", "config set", "add", "remove")
    for plugins, rows in ((30, 0), (300, 0), (30, 300), (30, 3000)):
        world = sized(bench, plugins, rows)
        times = bench.medians(world, *([[DSHPM, *command]] for command in commands))
        row(
            plugins,
            rows,
            *(f"{ms(t)}, {megabytes(world, *command):.0f} MB" for t, command in zip(times, commands, strict=True)),
        )


def audit(bench):
    table("plugin's code", "audit", "peak memory")
    unit = "export function f{0}(ctx, input) {{\n  const text = `row ${{input.id}}`\n  return ctx.store.get(text, {0}) ?? 'none'\n}}\n"
    text = "".join(map(unit.format, range(9000)))[: 1 << 20].rpartition("export")[0]
    for size in (5, 50):
        world = bench.world()
        folder = world.local("big", bundle("big", files={f"lib/{number}.js": text for number in range(size)}))
        world.run("list")
        began = time.perf_counter()
        peak = megabytes(world, "audit", folder)
        row(f"{len(text) * size / 1e6:.0f} MB", ms(time.perf_counter() - began), f"{peak:.0f} MB")


def main():
    parts = {part.__name__: part for part in (peer, others, scale, audit)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=9)
    parser.add_argument("parts", nargs="*", default=list(parts))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), arguments.runs)
        try:
            for name in arguments.parts:
                parts[name](bench)
        finally:
            bench.registry.close()
            bench.github.close()


if __name__ == "__main__":
    main()
