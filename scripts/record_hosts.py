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

from dsh_pm.host import find, identity, measure, releases, table
from dsh_pm.system import context


def differences(stored, parts):
    """The packages of other people float with npm, so only DSH's own are compared."""

    def own(name, part):
        if name in ("packages", "exports"):
            return {key: value for key, value in part.items() if key.startswith(table.SCOPE)}
        return {key: value for key, value in part.items() if key not in ("fingerprint", "node", "builtins")}

    if not stored:
        return list(parts)
    return [
        name
        for name, part in parts.items()
        if own(name, stored.part(name) or {}) != own(name, json.loads(table.render(part)))
    ]


@context.use(context.Context(os.environ))
def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--check", action="store_true", help="fail if the table differs, and write nothing")
    parser.add_argument("dsh", nargs="+")
    arguments = parser.parse_args()
    for dsh in arguments.dsh:
        command = find.find(dsh, None, Path())[0].command
        build = identity.identify(command)
        parts = measure.measure(command, build.fingerprint)
        if unknown := parts["summary"]["unknown"]:
            sys.exit(f"DSH {build.version} could not be measured in full: {unknown}")
        folder = releases.SHIPPED / build.version
        if arguments.check:
            if names := differences(releases.shipped(build.version), parts):
                sys.exit(f"{folder} differs from the host in: {', '.join(names)}")
            continue
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        for name, part in parts.items():
            (folder / f"{name}.json").write_text(table.render(part), newline="\n", encoding="utf-8")
        print(f"Recorded DSH {build.version} in {folder}")


if __name__ == "__main__":
    main()
