import signal
import sys
import threading

import psutil
import pytest
from support.systems import needs_sh

from dsh_pm.system import process

SLEEPER = [sys.executable, "-S", "-c", "import time; time.sleep(60)"]


def test_ctrl_c_ends_the_children_of_the_work_and_no_others():
    has_started, statuses = threading.Event(), []

    def work(is_interrupted):
        if is_interrupted:
            has_started.wait()
            raise KeyboardInterrupt
        statuses.append(process.run(SLEEPER, on_start=lambda _: has_started.set()).status)
        statuses.append(process.run(SLEEPER).status)

    with process.started(SLEEPER) as bystander:
        with pytest.raises(KeyboardInterrupt):
            process.side_by_side(work, [True, False])
        assert bystander.poll() is None
    assert len(statuses) == 1 and statuses[0] != 0


def test_a_grandchild_is_ended_too():
    """On Windows, each Python of a virtual environment is a launcher with a child of its own."""
    starter = "import subprocess, sys; subprocess.run(sys.argv[1:])"
    sleeper = "import os, time; print(os.getpid(), flush=True); time.sleep(60)"
    with process.started([sys.executable, "-S", "-c", starter, sys.executable, "-S", "-c", sleeper]) as child:
        grandchild = psutil.Process(int(child.stdout.readline()))
    process.wait([grandchild], 10)
    assert not process.is_running(grandchild.pid)


def test_ctrl_c_while_a_program_is_ended_leaves_it_not_suspended(monkeypatch):
    def interrupt(_member):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), process.started(SLEEPER) as child:
        member = psutil.Process(child.pid)
        monkeypatch.setattr(psutil.Process, "children", interrupt)
    process.wait([member], 10)
    is_left = process.is_running(child.pid)
    process.kill([member])
    assert not is_left


@pytest.mark.parametrize(
    "name", [name for name in ("SIGINT", "SIGHUP", "SIGQUIT", "SIGBREAK") if hasattr(signal, name)]
)
def test_no_request_to_stop_cuts_a_revert_short(name):
    number = getattr(signal, name)
    received = []
    previous = signal.signal(number, lambda *_: received.append(name))
    try:
        with process.uninterrupted():
            signal.raise_signal(number)
        assert received == []
        signal.raise_signal(number)
        assert received == [name]
    finally:
        signal.signal(number, previous)


@needs_sh
def test_a_program_that_keeps_starting_children_leaves_none_behind(tmp_path):
    with process.started(["sh", "-c", "while :; do sleep 20 & echo; done"], tmp_path) as shell:
        shell.stdout.readline()
    members = [member for member in psutil.process_iter(["cwd"]) if member.info["cwd"] == str(tmp_path.resolve())]
    process.wait(members, 10)
    assert not any(process.is_running(member.pid) for member in members)
