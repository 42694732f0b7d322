"""Record real hosts in dsh_pm/host/known/, the tables that stand in where no DSH is installed.

    python scripts/record_hosts.py [--check] DSH...

DSH is what `dshpm --dsh` takes. A new release needs nothing more than this command.
"""

import argparse
import json
import os
import shutil
import sys
from pathlib import Path

from dsh_pm.host import answers, find, measure, releases, table
from dsh_pm.system import context


def render(part):
    """Return compact JSON, with a line for each key so that two releases can be compared."""
    lines = []
    for key, value in part.items():
        compact = json.dumps(value, separators=(",", ":"))
        lines.append(f"{json.dumps(key)}:{compact}")
    return "{\n" + ",\n".join(lines) + "\n}\n"


def differences(stored, parts):
    """The packages of other people float with npm, so only DSH's own are compared."""

    def own(name, part):
        if name in ("packages", "exports"):
            return {key: value for key, value in part.items() if key.startswith(table.SCOPE)}
        return {key: value for key, value in part.items() if key not in ("fingerprint", "node", "builtins")}

    return [
        name for name, part in parts.items() if own(name, stored.get(name, {})) != own(name, json.loads(render(part)))
    ]


@context.use(context.Context(os.environ))
def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--check", action="store_true", help="fail if the table differs, and write nothing")
    parser.add_argument("dsh", nargs="+")
    arguments = parser.parse_args()
    for dsh in arguments.dsh:
        command = find.find(dsh, None, Path())[0].command
        build = answers.identify(command)
        parts = measure.measure(command, build.version, build.fingerprint).parts()
        if unknown := parts["summary"]["unknown"]:
            sys.exit(f"DSH {build.version} could not be measured in full: {unknown}")
        folder = releases.SHIPPED / build.version
        if arguments.check:
            if names := differences(releases.shipped(build.version).parts(), parts):
                sys.exit(f"{folder} differs from the host in: {', '.join(names)}")
            continue
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        for name, part in parts.items():
            (folder / f"{name}.json").write_text(render(part), newline="\n", encoding="utf-8")
        print(f"Recorded DSH {build.version} in {folder}")


if __name__ == "__main__":
    main()
