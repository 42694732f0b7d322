"""How often the audit's reading of code raises a false alarm, and how many samples it detects.

    .venv/bin/python benchmarks/audit_rates.py [PLUGIN_FOLDER...]

The folders, and DSH's own packages in .tools, are taken to be harmless: read each alarm that is printed.
"""

import sys
import tempfile
from pathlib import Path

sys.path[:0] = [str(Path(__file__).resolve().parent.parent / folder) for folder in ("scripts", "tests")]

import environment
from audit_samples import HARMLESS, MISSED, RISKY
from support.plugins import write

from dsh_pm.audit import reading
from dsh_pm.audit.facts import Kind
from dsh_pm.profile.package import Package


def survey(title, folders, show):
    readings = {folder: reading.read_package(Package(folder.name, folder)) for folder in folders}
    alarms = {folder: found.facts[Kind.DANGER] for folder, found in readings.items() if found.facts[Kind.DANGER]}
    unknown = sum(bool(found.unread) for found in readings.values())
    print(f"{title}: {len(alarms)} of {len(readings)} rated a high risk; {unknown} partly unknown")
    for folder, dangers in alarms.items() if show else ():
        print(f"  {folder.name}: {dangers}")


if __name__ == "__main__":
    survey("Given plugins", map(Path, sys.argv[1:]), show=True)
    survey(
        "DSH's own packages", sorted((environment.TOOLS / "older-host/node_modules/@deepseek-ai").iterdir()), show=True
    )
    with tempfile.TemporaryDirectory() as scratch:
        for title, samples in (("Risky samples", RISKY | MISSED), ("Harmless look-alikes", HARMLESS)):
            survey(title, [write(Path(scratch, name), dict([file])) for name, file in samples.items()], show=False)
