"""dshpm beside `dsh plugin` and bare pnpm. It prints the tables of docs/performance.md, in about eight minutes.

    .venv/bin/python benchmarks/run.py [--rounds N] [--seconds N] [--cpu] [--line TEXT]... [trial] [peer] [others] [scale] [audit]

It needs what `python scripts/test.py` installs, and Linux, for the peak memory of one process.
"""

import argparse
import json
import random
import resource
import shutil
import sys
import tempfile
import time
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from statistics import median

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
UNREAD = [f"unread-{number}" for number in range(10)]


class Bench:
    def __init__(self, scratch, options):
        for name in ("registry", "github"):
            (scratch / name).mkdir()
        self.scratch, self.options, self.count = scratch, options, 0
        self.clock = cpu_seconds if options.cpu else time.perf_counter
        self.registry, self.github = Registry(scratch / "registry"), GitHub(scratch / "github")
        self.registry.publish(*map(bundle, BASE + TEN + UNREAD))

    def world(self, pnpm=12):
        self.count += 1
        world = World(self.scratch / str(self.count), self.scratch / "machine", self.registry, self.github).use(
            pnpm=pnpm
        )
        # As a user has it: the programs on PATH, and the cache in its usual place.
        for program in ("pnpm", "dsh"):
            (world.bin / program).symlink_to(world.env.pop(f"DSHPM_{program.upper()}"))
        del world.env["DSHPM_NO_BOOT"]
        world.env["XDG_CACHE_HOME"] = world.env.pop("DSHPM_CACHE_DIR")
        return world

    def seconds(self, world, command):
        """A command is a list of words, or a function."""
        began = self.clock()
        if callable(command):
            command()
        else:
            run = world.execute(command)
            assert run.status == 0, run.text
        return self.clock() - began

    def wants(self, line):
        return not self.options.line or line in self.options.line

    def rounds(self, world, *commands, around=None):
        """The seconds of each command in each round. They take turns, so that a slow minute slows them all."""

        def one_round():
            times = []
            for command in commands:
                with (around or unchanged)(world):
                    times.append(self.seconds(world, command))
            return times

        one_round()  # It warms the caches.
        done, end = [], time.monotonic() + self.options.seconds
        while len(done) < self.options.rounds or time.monotonic() < end:
            done.append(one_round())
        return list(zip(*done, strict=True))


def cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


@contextmanager
def unchanged(world):
    """The block works on a copy of the home."""
    start = world.home.rename(world.folder / "start")
    shutil.copytree(start, world.home, symlinks=True)
    yield
    shutil.rmtree(world.home)
    start.rename(world.home)


@contextmanager
def forgetting(world):
    """As `unchanged`, and dshpm forgets the code that it reads in the block."""
    cache = Path(world.env["XDG_CACHE_HOME"], "dsh-pm")
    known = set(cache.glob("*/*.json"))
    with unchanged(world):
        yield
    for entry in set(cache.glob("*/*.json")) - known:
        entry.unlink()


def memory(world, *arguments, around=unchanged):
    with around(world):
        run = world.execute([sys.executable, "-c", PEAK, *arguments])
    assert run.status == 0, run.text
    return f"{int(run.err.split()[-1]) / 1024:.0f} MB"


def table(*titles):
    print("\n| " + " | ".join(titles) + " |\n|" + "---|" * len(titles))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def ms(samples):
    return f"{median(samples) * 1000:,.0f} ms"


def ratio(first, second):
    """The median of the rounds' own ratios, with the lowest and the highest."""
    ratios = [one / other for one, other in zip(first, second, strict=True)]
    return f"{median(ratios):.2f} ({min(ratios):.1f} to {max(ratios):.1f})"


def trial(bench):
    """The peer is what a careful user does by hand: add the plugin, start DSH, and watch it for a second."""
    table("pnpm", "command", "dshpm", "by hand", "times faster")
    for major in (11, 12):
        lines = {name: added for name, added in (("add", TEN[:1]), ("add 10", TEN)) if bench.wants(f"{major} {name}")}
        if not lines:
            continue
        world = bench.world(major)
        world.run("add", *BASE, "--no-boot")
        world.boot()  # The first start of a home does more than later ones.
        for name, added in lines.items():
            ours, theirs = bench.rounds(world, partial(add_with_trial, world, added), partial(by_hand, world, added))
            row(major, name, ms(ours), ms(theirs), ratio(theirs, ours))
    if bench.wants("refusal"):
        table("command", "time", "beside", "time", "ratio")
        world = bench.world()
        world.run("add", *BASE, "--no-boot")
        bench.registry.publish(bundle("thrower", code="export function apply() { throw new Error('boom') }"))
        refuse = partial(world.execute, [DSHPM, "add", "thrower"])
        with unchanged(world):
            assert "boot-failed" in refuse().text
        refused, added = bench.rounds(world, refuse, partial(add_with_trial, world, TEN[:1]))
        row("add that the trial refuses", ms(refused), "add", ms(added), ratio(refused, added))


def add_with_trial(world, names):
    run = world.execute([DSHPM, "add", *names])
    assert run.status == 0 and "started on" in run.out, run.text


def by_hand(world, names):
    run = world.execute([*DSH_PLUGIN, "add", *names])
    assert run.status == 0, run.text
    assert f"MARK {names[-1]}@" in world.boot()


def peer(bench):
    table("pnpm", "command", "dshpm", "dsh plugin", "bare pnpm", "times faster than `dsh plugin`", "memory")
    tasks = {
        "add": (["add", TEN[0]], unchanged),
        "add again": (["add", BASE[0]], nullcontext),
        "list": (["list"], nullcontext),
        "remove": (["remove", BASE[0]], unchanged),
        "add 10": (["add", *TEN], unchanged),
    }
    unread = {"add, unread": (["add", UNREAD[0]], forgetting), "add 10, unread": (["add", *UNREAD], forgetting)}
    for major, lines in ((11, tasks), (12, tasks | unread)):
        lines = {name: task for name, task in lines.items() if bench.wants(f"{major} {name}")}
        if not lines:
            continue
        world = bench.world(major)
        world.run("add", *BASE, "--no-boot")
        for name, (words, around) in lines.items():
            our_words = [*words, "--no-boot"] if words[0] == "add" else words
            commands = [DSHPM, *our_words], [*DSH_PLUGIN, *words], ["pnpm", "-C", world.profile, *words]
            ours, theirs, floor = bench.rounds(world, *commands, around=around)
            peak = memory(world, *our_words, around=around)
            row(major, name, ms(ours), ms(theirs), ms(floor), ratio(theirs, ours), peak)


def others(bench):
    table("command", "time", "beside", "time", "ratio", "memory")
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
    world.run("sync", "ten.yml", "--no-boot")
    for label, command in (("no-op sync of 10", ["sync", "ten.yml"]), ("search of 10,000", ["search", "memory"])):
        ours, base = bench.rounds(world, [DSHPM, *command], [DSHPM, "list"], around=nullcontext)
        row(label, ms(ours), "list", ms(base), ratio(ours, base), memory(world, *command))
    world, dump = sized(bench, plugins=50), [environment.newer_host(), "--profile", "web", "--dump-config"]
    ours, base = bench.rounds(world, [DSHPM, "doctor"], dump, around=nullcontext)
    row("doctor on 50 plugins", ms(ours), "dsh --dump-config", ms(base), ratio(ours, base), memory(world, "doctor"))


def sized(bench, plugins, rows=0):
    world, names = bench.world(), [f"many-{number}" for number in range(plugins)]
    bench.registry.publish(*map(bundle, names))
    world.run("add", *names, "--no-boot")
    row_text = (
        "- insert:\n    - id: mcp-{0}\n      name: '@deepseek-ai/dsh-mcp-client'\n"
        "      config:\n        serverName: s{0}\n        transport: stdio\n        command: node\n"
    )
    world.patch.write_text("".join(map(row_text.format, range(rows))) or "[]\n", encoding="utf-8")
    return world


def scale(bench):
    commands = (["doctor"], ["config", "set", "many-0", "a", "1"], ["add", TEN[0], "--no-boot"], ["remove", "many-1"])
    table("plugins", "patch rows", "doctor", "config set", "add", "remove")
    for plugins, rows in ((30, 0), (300, 0), (30, 300), (30, 3000)):
        world = sized(bench, plugins, rows)
        times = bench.rounds(world, *([DSHPM, *command] for command in commands))
        cells = (f"{ms(each)}, {memory(world, *command)}" for each, command in zip(times, commands, strict=True))
        row(plugins, rows, *cells)


def audit(bench):
    table("plugin's code", "audit", "memory")
    unit = "export function f{0}(ctx, input) {{\n  const text = `row ${{input.id}}`\n  return ctx.store.get(text, {0}) ?? 'none'\n}}\n"
    text = "".join(map(unit.format, range(9000)))[: 1 << 20].rpartition("export")[0]
    for size in (1, 10):
        world = bench.world()
        folder = world.local("big", bundle("big", files={f"lib/{n}.js": f"// {size} {n}\n{text}" for n in range(size)}))
        world.create()
        began = bench.clock()
        peak = memory(world, "audit", folder)
        row(f"{len(text) * size / 1e6:.0f} MB", ms([bench.clock() - began]), peak)


def main():
    parts = {part.__name__: part for part in (trial, peer, others, scale, audit)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5, help="the fewest rounds for each line of a table")
    parser.add_argument("--seconds", type=float, default=4, help="add rounds until a line has taken this long")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, which a busy machine disturbs less")
    parser.add_argument("--line", action="append", help="of trial and peer, run only this line, such as '12 add 10'")
    parser.add_argument("parts", nargs="*", default=list(parts))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), arguments)
        try:
            for name in arguments.parts:
                parts[name](bench)
        finally:
            bench.registry.close()
            bench.github.close()


if __name__ == "__main__":
    main()
