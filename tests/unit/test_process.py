import os
import subprocess
import sys
import threading

import pytest

from dsh_pm.system import process

# On Windows a venv's python.exe starts a second process, which can outlive a kill in that very moment.
PYTHON = os.path.join(sys.base_prefix, "python.exe") if os.name == "nt" else sys.executable
SLEEPER = [PYTHON, "-S", "-c", "import time; time.sleep(60)"]


def test_ctrl_c_ends_the_children_of_the_work_and_no_others():
    has_started, statuses = threading.Event(), []

    def work(is_interrupted):
        if is_interrupted:
            has_started.wait()
            raise KeyboardInterrupt
        statuses.append(process.run(SLEEPER, on_start=lambda _: has_started.set()).status)
        statuses.append(process.run(SLEEPER).status)

    with subprocess.Popen(SLEEPER) as bystander:
        try:
            with pytest.raises(KeyboardInterrupt):
                process.side_by_side(work, [True, False])
            assert bystander.poll() is None
        finally:
            bystander.kill()
    assert len(statuses) == 1 and statuses[0] != 0
