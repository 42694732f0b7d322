"""A kill at every step of a rescue. The profile is broken before it, so only the end must start."""

import shutil
import subprocess
import time

import psutil
from support.plugins import bundle, write
from support.systems import KILLED
from support.world import DSHPM, FAULTY, OLD

from dsh_pm.operations.rescue import rescue
from dsh_pm.operations.session import Options, Session

# A start of DSH is no step of the change, so the steps are the same without one.
RESCUE = ["rescue", "--dsh-version", OLD]
TELLS_ITS_PID = """
import { writeFileSync } from 'node:fs'
export async function apply() {
  writeFileSync(process.env.PID_FILE, `${process.pid}`)
  await new Promise(() => {})
}
"""


def test_killed_at_any_step_nothing_is_lost_and_the_next_rescue_finishes(world):
    world.use(host=OLD).create("- id: [\n", fine=bundle("fine"), twin=bundle("twin", row="fine"))
    write(world.home, {"cordis.patch.yml": "- a: [1\n"})
    shutil.copytree(world.home, start := world.folder / "start")
    before = world.files()
    steps = int(world.execute([*FAULTY, "kill", 0, *RESCUE]).err.split()[-1])
    after, reverts = world.files(), 0
    for step in range(1, steps + 1):
        shutil.rmtree(world.home)
        shutil.copytree(start, world.home)
        assert world.execute([*FAULTY, "kill", step, *RESCUE]).status == KILLED
        for name in ("cordis.patch.yml", "profiles/web/cordis.patch.yml"):
            assert before[name] in (world.files().get(name), world.files().get(f"{name}.before-rescue")), step
        with Session(Options(env=world.env, cwd=world.work, dsh_version=OLD)) as session:
            rescue(session)
        reverts += any(notice.code == "interrupted" for notice in session.notices)
        assert world.files() == after, step
    assert reverts > 3 and world.marks() == ["fine@1.0.0 null"]


def test_killed_in_a_start_it_leaves_no_dsh_running(world):
    world.create(slow=bundle("slow", code=TELLS_ITS_PID))
    before, pid = world.files(), world.folder / "pid"
    with subprocess.Popen([*DSHPM, "rescue"], env={**world.env, "PID_FILE": str(pid)}) as command:
        while not (pid.exists() and pid.read_text(encoding="utf-8")):
            assert command.poll() is None
            time.sleep(0.1)
        host = psutil.Process(int(pid.read_text(encoding="utf-8")))
        command.kill()
    for _ in range(300):
        if not host.is_running() or host.status() == psutil.STATUS_ZOMBIE:
            break
        time.sleep(0.1)
    else:
        host.kill()
        raise AssertionError("its DSH outlived dshpm")
    assert before.items() <= world.files().items()
