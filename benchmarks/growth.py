"""How CPU time grows from n to 10n rows, for the commands that touch every row. It needs no DSH and no pnpm.

    .venv/bin/python benchmarks/growth.py [--rows N] [--runs N]

It exits 1 if ten times the rows take more than ten times as long. It runs on Linux and macOS.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

from support.plugins import plain, under, write

BUNDLES = ["@deepseek-ai/dsh-base", "@deepseek-ai/dsh-web-app"]


class Home:
    """A profile with one plugin that every row loads."""

    def __init__(self, folder, rows):
        self.folder, self.patch = folder, folder / "profiles/web/cordis.patch.yml"
        self.rows = rows
        manifest = {
            "name": "dsh-profile-web",
            "dependencies": {"otter": "1.0.0"},
            "dsh": {"profile": {"bundles": BUNDLES}},
        }
        items = (f"- insert:\n    - id: r{n}\n      name: otter\n      config:\n        n: {n}\n" for n in range(rows))
        files = {"package.json": json.dumps(manifest), "cordis.patch.yml": "".join(items)}
        write(self.patch.parent, files | under("node_modules/otter", plain("otter")))

    def run(self, *words):
        """The CPU seconds of one command."""
        env = {**os.environ, "DSH_HOME": str(self.folder), "DSHPM_CACHE_DIR": str(self.folder / "cache")}
        command = [sys.executable, "-m", "dsh_pm", *words, "--dsh-version", "0.2.1-rc.2"]
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        done = subprocess.run(command, env=env, cwd=self.folder, capture_output=True, encoding="utf-8")
        assert done.returncode == 0, done.stderr
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def sync_of_own_export(home):
    home.run("export", "-o", "dshpm.yml")
    return home.run("sync", "dshpm.yml", "--check")


def sync_of_every_row(home):
    home.run("export", "-o", "dshpm.yml")
    home.patch.write_text(home.patch.read_text(encoding="utf-8").replace(" n: ", " m: "), encoding="utf-8")
    return home.run("sync", "dshpm.yml", "--dry-run")


def undo_after_a_hand_edit(home):
    home.run("config", "set", "r0", "n", "-1")
    home.patch.write_text(home.patch.read_text(encoding="utf-8") + "- id: timer\n  disabled: true\n", encoding="utf-8")
    return home.run("undo")


def remove_of_all_rows(home):
    return home.run("remove", "otter", "--dry-run")


def remove_that_keeps_all_configs(home):
    return home.run("remove", "otter", "--keep-config", "--dry-run")


def sync_of_every_key(home):
    keys = "".join(f"        key{n}: old\n" for n in range(home.rows))
    home.patch.write_text(f"- insert:\n    - id: r0\n      name: otter\n      config:\n{keys}", encoding="utf-8")
    home.run("export", "-o", "dshpm.yml")
    home.patch.write_text(
        home.patch.read_text(encoding="utf-8").replace(": old", ": new").replace("0: new", "0x: new"), encoding="utf-8"
    )
    return home.run("sync", "dshpm.yml", "--dry-run")


def sync_of_rows_with_an_alias(home):
    text = home.patch.read_text(encoding="utf-8").replace("config:\n", "config:\n        shared: *base\n")
    home.patch.write_text(text.replace("*base", "&base {a: 1}", 1), encoding="utf-8")
    return sync_of_every_row(home)


SHAPES = {
    "`sync --check` of the profile's own export": sync_of_own_export,
    "`sync --dry-run` that changes every row": sync_of_every_row,
    "`undo` after a hand edit": undo_after_a_hand_edit,
    "`remove --dry-run` of a plugin that all rows load": remove_of_all_rows,
    "`remove --keep-config --dry-run` of a plugin that all rows load": remove_that_keeps_all_configs,
    "`sync --dry-run` that changes every key of one mapping": sync_of_every_key,
    "`sync --dry-run` that changes every row, each with a YAML alias": sync_of_rows_with_an_alias,
}


def seconds(shape, rows):
    with tempfile.TemporaryDirectory() as folder:
        return shape(Home(Path(folder), rows))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=500)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    sizes, ratios = (options.rows, options.rows * 10), []
    print(f"| command | {sizes[0]:,} rows | {sizes[1]:,} rows | ratio |\n|---|---|---|---|")
    for title, shape in SHAPES.items():
        small, large = (statistics.median(seconds(shape, rows) for _ in range(options.runs)) for rows in sizes)
        ratios.append(large / small)
        print(f"| {title} | {small:.2f} s | {large:.2f} s | {ratios[-1]:.1f} |", flush=True)
    return int(max(ratios) > 10)


if __name__ == "__main__":
    sys.exit(main())
