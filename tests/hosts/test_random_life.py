"""A used home goes through random commands, `dsh plugin`, hand edits and real starts. The real DSH is the judge.

LIFE_SEEDS and LIFE_STEPS make the run longer. A failure shows the steps that led to it.
"""

import os
import random
import re
import shutil

import pytest
from support import used_home
from support.plugins import bundle, plain, preset, write
from support.world import NEW, OLD

pytestmark = pytest.mark.used_home

SEEDS = os.environ.get("LIFE_SEEDS", "1").split(",")
STEPS = int(os.environ.get("LIFE_STEPS", "18"))

NAMES = ["life-otter", "life-heron", "life-newt"]
TYPED_SECRET = "Zt5Wq8Lm2Xc7Vb4Nr9"
REMEMBERS = """\
import { existsSync, writeFileSync } from 'node:fs'
export function apply() {
  const memory = new URL('memory.db', import.meta.url)
  if (!existsSync(memory)) writeFileSync(memory, `${Math.random()}`)
}
"""
THROWS = "export function apply() { throw new Error('life is hard') }\n"
BAD_ROWS = [
    "- id: session-stats\n\tdisabled: true\n",
    '- id: session-stats\n  config: {folder: "D:\\Users"}\n',
    "- insert:\n    - id: life-gone\n      name: life-gone\n",
    "- id: [\n",
]


class Life:
    def __init__(self, world, seed):
        self.world = world
        self.random = random.Random(f"{seed} {world.host}")
        self.verdicts = {}
        self.is_healthy = True
        self.may_break = False
        world.secrets += (TYPED_SECRET,)
        for version in ("1.0.0", "1.1.0"):
            world.registry.publish(
                bundle("life-otter", version, code=REMEMBERS),
                bundle("life-heron", version, config="{minutes: 3}"),
                plain("life-newt", version),
            )
        world.registry.publish(bundle("life-thrower", code=THROWS))
        world.local("brief", preset())

    def step(self):
        commands = [self.add, self.add, self.update, self.remove, self.switch, self.config, self.mcp, self.preset]
        commands += [self.undo, self.restore, self.export_or_sync, self.fix, self.rescue, self.copy, self.look]
        if self.is_healthy:
            choices = [*commands, self.dsh_plugin, self.dsh_plugin, self.edit_by_hand, self.break_it, self.break_it]
        else:
            choices = commands + [self.fix, self.rescue, self.rescue, self.restore] * 6
        self.may_break = not self.is_healthy
        self.random.choice(choices)()
        self.check()

    def check(self):
        assert self.world.lost() == []
        self.is_healthy = self.starts_cleanly()
        assert self.is_healthy or self.may_break, self.last_start
        doctor = self.run("doctor")
        # Only running it shows that a plugin throws, and a plain `doctor` runs none.
        if self.is_healthy or "life is hard" not in self.last_start:
            assert (doctor.status == 0) == self.is_healthy, doctor.text + self.last_start

    def starts_cleanly(self):
        """DSH is started again only if something that it reads has changed."""
        read = ("profiles/web/", ".agent-presets/", "cordis.patch.yml", "settings.yaml", ".credentials.yaml", ".env")
        unread = re.compile(r"\.plugin-manager/|memory\.db$|pnpm-lock\.yaml$")
        files = self.world.files().items()
        state = frozenset((name, data) for name, data in files if name.startswith(read) and not unread.search(name))
        if state not in self.verdicts:
            self.verdicts[state] = self.world.try_to_boot()
        is_up, self.last_start = self.verdicts[state]
        has_planted = all(f"USED {name}" in self.last_start for name in ("clock", "diary", "reader"))
        complaints = [line for line in self.last_start.splitlines() if "life-" in line and not line.startswith("MARK")]
        return is_up and has_planted and not complaints

    def run(self, *words, **options):
        run = self.world.run(*words, status=None, **options)
        print(f"  dshpm {' '.join(map(str, words))} -> {run.status}")
        assert run.status in (0, 1) and "[internal]" not in run.text, run.text
        return run

    def change(self, *words, **options):
        """Run a change, sometimes after its dry run, which must leave the history alone too."""
        before = self.world.files()
        if self.random.random() < 0.4:
            records, starts = self.records(), self.world.starts()
            self.run("--dry-run", "--diff", *words, **options)
            assert self.world.files() == before and self.records() == records
            assert self.world.starts() == starts
        run = self.run(*self.random.choice([[], ["--verbose"]]), *words, **options)
        print(re.sub(r"(?m)^(\$|  \|).*\n", "", run.text))
        if run.status == 1 and words[0] not in ("doctor", "rescue", "restore"):
            assert self.world.files() == before
        return run

    def records(self):
        return {path: path.read_bytes() for path in self.world.home.glob(".dshpm/**/*") if path.is_file()}

    def installed(self):
        return [name for name in NAMES if (self.world.profile / "node_modules" / name).exists()]

    def some_plugin(self):
        return self.random.choice(self.installed() or NAMES)

    def add(self):
        name = self.random.choice([*NAMES, *NAMES, "life-thrower"])
        if name == "life-thrower":
            self.change("add", name, "--boot")
            return
        run = self.change("add", f"{name}@1.0.0", *self.random.choice([[], [], ["--force"]]))
        assert run.status == 0 or not self.is_healthy, run.text

    def update(self):
        memory = self.world.profile / "node_modules/life-otter/memory.db"
        remembered = memory.exists() and memory.read_bytes()
        run = self.change("update", "--latest")
        assert run.status == 0 or not self.is_healthy, run.text
        assert not remembered or memory.read_bytes() == remembered

    def remove(self):
        self.change("remove", self.some_plugin(), *self.random.choice([[], ["--keep-config"]]))

    def switch(self):
        self.change(self.random.choice(["enable", "disable"]), self.some_plugin())

    def config(self):
        edits = [("set", "minutes", "5"), ("set", "apiKey", TYPED_SECRET), ("unset", "minutes")]
        verb, *setting = self.random.choice(edits)
        self.change("config", verb, self.some_plugin(), *setting)

    def mcp(self):
        if "serverName: pond" in self.world.patch.read_text(encoding="utf-8"):
            self.change("mcp", "remove", "pond")
        else:
            server = self.world.user / "used-notes.mjs"
            self.change("mcp", "add", "pond", "--env", f"POND_TOKEN={TYPED_SECRET}", "--", "node", server)

    def preset(self):
        if (self.world.home / ".agent-presets/brief").exists():
            self.change("preset", "remove", "brief")
        else:
            self.change("preset", "add", "./brief")

    def some_entry(self):
        """No argument, or the id of an entry in the history."""
        changes = self.world.json("history").result["changes"]
        if changes and self.random.random() < 0.4:
            return [self.random.choice(changes)["id"]]
        return []

    def undo(self):
        self.may_break = True  # Undoing a repair brings the fault back.
        self.change("undo", *self.some_entry())

    def restore(self):
        self.may_break = True  # A recorded state may be a broken one.
        self.change("restore", *self.some_entry())

    def export_or_sync(self):
        file = self.world.work / "dshpm.yml"
        if not file.exists():
            if self.is_healthy:
                assert self.run("export", "-o", file.name).status == 0
                assert not [secret for secret in self.world.secrets if secret in file.read_text(encoding="utf-8")]
            return
        env = {}
        for name in re.findall(r"\$\{env:(\w+)", file.read_text(encoding="utf-8")):
            env[name] = used_home.SECRETS["mcp token"] if "NOTES" in name else TYPED_SECRET
        self.change("sync", file.name, *self.random.choice([[], ["--prune"]]), env=env)
        file.unlink()

    def fix(self):
        self.change("doctor", "--fix")

    def rescue(self):
        before = self.world.files()
        run = self.change("rescue")
        assert run.status == 0, run.text
        assert not self.is_healthy or self.world.files() == before
        self.may_break = False

    def copy(self):
        if (self.world.home / "profiles/twin").exists():
            self.change("profile", "remove", "twin")
        elif self.change("profile", "copy", "web", "twin").status == 0 and self.is_healthy:
            assert self.world.json("profile", "diff", "web", "twin").result["differences"] == []

    def look(self):
        before = self.world.files()
        commands = ["list --all", "mcp list", "preset list", "show used-notes", "export", "doctor --report"]
        for command in self.random.sample([*commands, "profile diff web headless", "history 1 --diff"], 3):
            self.run(*command.split())
        assert self.world.files() == before

    def dsh_plugin(self):
        bundles = ["life-otter", "life-heron"]
        listed = [name for name in bundles if name in self.world.manifest["dependencies"]]
        if listed and self.random.random() < 0.4:
            self.run_dsh_plugin("remove", self.random.choice(listed))
        else:
            self.run_dsh_plugin("add", self.random.choice(bundles))

    def run_dsh_plugin(self, *words):
        self.may_break = True
        run = self.world.dsh("plugin", "--profile", "web", *words)
        print(f"  dsh plugin {' '.join(words)} -> {run.status}")
        if self.world.lost():  # pnpm has moved the hand-copied plugins out of DSH's sight.
            assert self.run("doctor").status == 1
            self.change(*self.random.choice([["doctor", "--fix"], ["rescue"]]))

    def edit_by_hand(self):
        self.append_to_patch(f"# A thought, number {self.random.randrange(1000)}.\n")

    def append_to_patch(self, text):
        print(f"  by hand: {text!r}")
        self.world.patch.write_bytes(self.world.patch.read_bytes() + text.encode())

    def break_it(self):
        self.may_break = True
        way = self.random.choice(["row", "row", "mark", "list", "folder", "thrower"])
        print(f"  break: {way}")
        if way == "row":
            self.append_to_patch(self.random.choice(BAD_ROWS))
        elif way == "mark":
            write(
                self.world.profile,
                {"package.json": b"\xef\xbb\xbf" + (self.world.profile / "package.json").read_bytes()},
            )
        elif way == "folder" and self.world.bundles:
            shutil.rmtree(self.world.profile / "node_modules" / self.random.choice(self.world.bundles))
        elif way == "thrower":
            self.run_dsh_plugin("add", "life-thrower")
        else:
            self.world.edit_manifest(lambda manifest: manifest["dsh"]["profile"]["bundles"].append("life-absent"))


@pytest.mark.parametrize("host", [OLD, NEW])
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow(NEW)
def test_nothing_planted_is_lost_or_printed_and_each_verdict_agrees_with_a_real_start(world, host, seed):
    life = Life(world.use(host=host), seed)
    for number in range(1, STEPS + 1):
        print(f"Step {number}")
        life.step()
