"""A kill at every step of copying a profile, removing it, and bringing it back."""

import os
import shutil
import signal
import sys
from itertools import count

import pytest
from support.plugins import preset, write
from support.systems import not_on_windows

from dsh_pm.operations import history, profiles
from dsh_pm.operations.plugins import add_presets
from dsh_pm.operations.session import Options, Session

pytestmark = pytest.mark.used_home

STEPS = {"os.rename", "os.remove", "os.rmdir", "os.link", "os.symlink"}
CHANGES = {
    "copy": lambda session: profiles.copy(session, "web", "twin"),
    "remove": lambda session: profiles.remove(session, "twin"),
    "undo": history.undo,
}


def run(home, work, name="twin"):
    env = {"DSHPM_CACHE_DIR": str(home.parent / "cache")}
    with Session(Options(env=env, cwd=home.parent, home=str(home), profile=name, dsh_version="0.2.1-rc.2")) as session:
        return work(session)


def is_killed(home, work, wanted):
    """A fork spares each of the many runs the start of Python."""
    if not (child := os.fork()):
        steps = count(1)

        def hook(event, arguments):
            is_step = event in STEPS or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))
            is_step = is_step and (event == "open" or os.path.lexists(arguments[0]))
            if is_step and str(arguments[0]).startswith(str(home)) and next(steps) == wanted:
                signal.raise_signal(signal.SIGKILL)

        try:
            sys.addaudithook(hook)
            run(home, work)
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return bool(status)


def contents(home, *patterns):
    files = (path for pattern in patterns for path in home.glob(pattern) if path.is_file())
    return {path: path.read_bytes() for path in files if not path.name.startswith("package.json.lock")}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("name", CHANGES)
@not_on_windows("it forks")
@pytest.mark.slow("copy")
def test_the_profile_is_whole_or_absent_and_the_next_command_settles_the_rest(world, tmp_path, name):
    home, start = world.home, tmp_path / "start"
    run(home, lambda session: add_presets(session, [str(write(tmp_path / "brief", preset()))]), "web")
    for earlier in list(CHANGES)[: list(CHANGES).index(name)]:
        run(home, CHANGES[earlier])
    shutil.copytree(home, start)

    def profiles():
        return contents(home, "profiles/**/*")

    def everything():
        return contents(home, "profiles/**/*", ".agent-presets/**/*", ".dshpm/presets.json")

    before = profiles(), everything()
    run(home, CHANGES[name])
    after, seen = (profiles(), everything()), set()
    for step in count(1):
        shutil.rmtree(home)
        shutil.copytree(start, home)
        if not is_killed(home, CHANGES[name], step):
            break
        assert profiles() in (before[0], after[0]), step
        seen.add(is_made := profiles() == after[0])
        if is_made:
            run(home, Session.open)
        else:
            run(home, CHANGES[name])
        assert everything() == after[1], step
        assert not (home / ".dshpm/removed-profiles/twin/0").exists(), step
    assert seen == {False, True} and step > 10 and world.lost() == []
