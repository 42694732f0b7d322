"""What reading plugin code costs: `doctor` cold and warm beside one `dsh --dump-config`, and the memory for a bundle.

    .venv/bin/python benchmarks/doctor.py [--rounds N] [time] [hosts] [memory]

It needs what `python scripts/test.py` installs, and Linux, for the peak memory of one process.
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

from run import DSHPM, PEAK, Bench, cpu_seconds
from support.plugins import bundle
from support.world import HOSTS

APPLY = "export const inject = ['tools'];\nexport function apply(ctx) {}\n"
READABLE = """
/** Collects the entries of {name} that are due. */
async function collect_{name}(entries, options = {{}}) {{
  const due = entries.filter((entry) => entry.at <= Date.now() && !/^draft-/.test(entry.id));
  for (const entry of due) {{
    await options.notify?.({{ id: entry.id, text: `Entry ${{entry.id}} of {name} is due` }});
  }}
  return {{ count: due.length, source: "{name}" }};
}}
"""
MINIFIED = 'function f_{name}(e,t){{return e.map(n=>({{id:n.id,v:t[n.k]??"{name}"}})).filter(n=>/^a/.test(n.v))}}var v_{name}=[1,2];'


def code(label, size, template=READABLE):
    """Unlike any other label's, since equal files are read only once."""
    count = size // len(template.format(name=f"{label}_00000"))
    return "".join(template.format(name=f"{label}_{number:05}") for number in range(count))


def one_file(name):
    return bundle(name, code=code(name, 1 << 20) + APPLY)


def many_files(name, count=50):
    files = {f"lib/{n}.js": f"{code(f'{name}_{n}', (1 << 20) // count)}export const v{n} = 1;\n" for n in range(count)}
    return bundle(
        name, code="".join(f"import {{ v{n} }} from './lib/{n}.js';\n" for n in range(count)) + APPLY, files=files
    )


def with_page(body):
    script = f"window.__ModuleLoader__.load({{id:'big',factory:(require)=>{{var r=require('react');{body}}}}})"
    exports = {".": "./index.js", "./client": "./client.js"}
    dsh = {"bundle": {"patch": "./cordis.patch.yml"}, "client": {"platform": "web"}}
    return bundle("big", files={"client.js": script}, exports=exports, dsh=dsh)


def timed(world, command):
    """Wall and CPU seconds."""
    began, used = time.perf_counter(), cpu_seconds()
    run = world.execute(command)
    assert run.status == 0 and "could not read" not in run.text, run.text
    return time.perf_counter() - began, cpu_seconds() - used


def shown(samples):
    wall, cpu = map(statistics.median, zip(*samples, strict=True))
    return f"{wall:.2f} s ({cpu:.2f} s CPU)"


def times(bench):
    titles = "`doctor`, first run | `doctor`, warm | `list`, warm | `dsh --dump-config` | Times faster, warm"
    print(f"| 30 plugins of 1 MB | {titles} |\n{'|---' * 6}|")
    for label, make in (("in one file each", one_file), ("in 50 files each", many_files)):
        world = bench.world()
        world.create(**{f"p{number}": make(f"p{number}") for number in range(30)})
        world.env["DSHPM_CACHE_DIR"] = str(world.folder / "cache")
        commands = [[DSHPM, "doctor"], [DSHPM, "list"], [*HOSTS[world.host], "--profile", "web", "--dump-config"]]
        cold = timed(world, commands[0])
        rounds = [[timed(world, command) for command in commands] for _ in range(bench.options.rounds + 1)][1:]
        warm, _, dump = columns = list(zip(*rounds, strict=True))
        ratio = statistics.median(wall for wall, _ in dump) / statistics.median(wall for wall, _ in warm)
        started = world.execute([DSHPM, "doctor", "-v"]).err
        assert not started, f"a warm doctor started a program: {started}"
        print(f"| {label} | {shown([cold])} | {' | '.join(map(shown, columns))} | {ratio:.1f} |")


def hosts(bench):
    print("\n| A DSH that dshpm has no table for | First `doctor` | Next `doctor` |\n|---|---|---|")
    program = "from dsh_pm.host import releases\nreleases.of_build = releases._cached\n" + PEAK
    for version in HOSTS:
        world = bench.world().use(host=version)
        world.create()
        world.env["DSHPM_CACHE_DIR"] = str(world.folder / "cache")
        first, later = (timed(world, [sys.executable, "-c", program, "doctor"]) for _ in range(2))
        print(f"| {version} | {shown([first])} | {shown([later])} |")


def memory(bench):
    print("\n| A bundle of 20 MB | First `doctor` | Peak memory |\n|---|---|---|")
    for label, make in (
        ("readable", lambda: bundle("big", code=code("a", 20 << 20) + APPLY)),
        ("minified", lambda: bundle("big", code=code("b", 20 << 20, MINIFIED) + APPLY)),
        ("a minified browser part", lambda: with_page(code("c", 20 << 20, MINIFIED))),
    ):
        world = bench.world()
        world.create(big=make())
        peak = world.folder / "peak"
        program = f"import sys; sys.stderr = open({str(peak)!r}, 'w')\n{PEAK}"
        taken = timed(world, [sys.executable, "-c", program, "doctor"])
        print(f"| {label} | {shown([taken])} | {int(peak.read_text(encoding='utf-8').split()[-1]) / 1024:.0f} MB |")


def main():
    parts = {"time": times, "hosts": hosts, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=" or ".join(parts))
    parser.add_argument("--rounds", type=int, default=7)
    parser.set_defaults(cpu=False)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), arguments)
        try:
            for name in arguments.parts or parts:
                parts[name](bench)
        finally:
            bench.registry.close()
            bench.github.close()


if __name__ == "__main__":
    main()
