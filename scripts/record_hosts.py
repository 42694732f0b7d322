"""Record real hosts in dsh_pm/host/known/, the table that stands in where no DSH is installed.

    python scripts/record_hosts.py [--check] DSH_EXECUTABLE...

It keeps ids, module names and switches, and no config, which is DSH's own text.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from dsh_pm.host import dump, table
from dsh_pm.host.model import BASE_BUNDLE, SCOPE, WEB_BUNDLE
from dsh_pm.pnpm import state
from dsh_pm.text.values import to_json

TEMPLATES = ("web", "headless", "acp", "sdk", "sdk-minimal")
PROBE = """
import { readFileSync, writeFileSync } from 'node:fs'
export const inject = ['loader']
export function apply(ctx) {
  setTimeout(async () => {
    await ctx.loader.await()
    const needs = {}
    for (const { options, fiber } of ctx.loader.entries()) {
      const providers = Object.keys(fiber?.inject ?? {}).map((name) => fiber.store?.[name]?.fiber?.entry?.options?.id)
      needs[options.id] = providers.filter(Boolean)
    }
    const packages = ctx.get('pluginPackages')?.current.entries.map(({ name, packageDir }) => {
      return [name, Boolean(JSON.parse(readFileSync(`${packageDir}/package.json`, 'utf8')).dsh?.bundle)]
    })
    writeFileSync('probe.json', JSON.stringify({ needs, packages }))
    process.exit(0)
  }, 2000)
}
"""


def ids_only(item):
    kept = {key: item[key] for key in ("id", "name", "group", "disabled") if key in item}
    if "insert" in item:
        return {"insert": [ids_only(row) for row in item["insert"]]}
    if item.get("group"):
        return {**kept, "config": [ids_only(row) for row in item["config"]]}
    if "config" in item:
        is_preset = item.get("name") == f"{SCOPE}dsh-agent-preset"
        return {**kept, "config": {"id": item["config"]["id"]} if is_preset else {}}
    return kept


def look_inside(dsh, home):
    """Return the host's templates, its packages (with whether each is a bundle), and which rows wait for which."""
    env = {**os.environ, "DSH_HOME": str(home), "DSH_TELEMETRY_DISABLED": "1"}
    templates = {}
    for name in TEMPLATES:
        done = subprocess.run([dsh, "--profile", name, "--dump-config"], env=env, cwd=home, capture_output=True)
        if done.returncode == 0:
            manifest = json.loads((home / "profiles" / name / "package.json").read_bytes())
            templates[name] = manifest["dsh"]["profile"]["bundles"]
    (home / "profiles/web/probe.mjs").write_text(PROBE)
    (home / "profiles/web/cordis.patch.yml").write_text("- insert: [{id: probe, name: ./probe.mjs}]\n")
    boot = [dsh, "--profile", "web", "--no-open", "--port", "0"]
    subprocess.run(boot, env=env, cwd=home, capture_output=True, timeout=120, check=True)
    seen = json.loads((home / "probe.json").read_bytes())
    linked = home / "profiles/node_modules"
    packages = dict(seen.get("packages") or ()) or {
        name: "bundle" in json.loads((linked / name / "package.json").read_bytes()).get("dsh", {})
        for name in state.names(linked)
    }
    return templates, packages, seen["needs"]


def record(dsh):
    with tempfile.TemporaryDirectory() as home:
        templates, packages, needs = look_inside(dsh, Path(home))
    beneath = {bundle: tuple(bundles[:index]) for bundles in templates.values() for index, bundle in enumerate(bundles)}
    bundles = {}
    for name in sorted(name for name, is_bundle in packages.items() if is_bundle):
        items = dump.layer((dsh,), beneath.get(name, (BASE_BUNDLE, WEB_BUNDLE)), name)
        bundles[name] = to_json([ids_only(item) for item in items])
    ids = {row["id"] for name in templates["web"] for row in bundles[name][-1]["insert"]}
    needs = {row: sorted(ids & set(others) - {row}) for row, others in sorted(needs.items()) if row in ids}
    # Native packages differ by machine, and no plugin imports one by name.
    portable = sorted(name for name in packages if not re.search(r"-(x64|arm64|wasm32)\b", name))
    return {
        "templates": templates,
        "bundles": bundles,
        "packages": portable,
        "needs": {row: others for row, others in needs.items() if others},
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if the table differs, and write nothing")
    parser.add_argument("dsh", nargs="+", type=os.path.abspath)
    arguments = parser.parse_args()
    for dsh in arguments.dsh:
        file, fields = table.FOLDER / f"{dump.version((dsh,))}.json", record(dsh)
        if not arguments.check:
            file.write_text(json.dumps(fields, indent=0) + "\n", newline="\n")
            continue
        # The older host's third-party packages float with npm, so only DSH's own are compared.
        stored = json.loads(file.read_bytes())
        for side in (stored, fields):
            side["packages"] = [name for name in side["packages"] if name.startswith(SCOPE)]
        if stored != fields:
            sys.exit(f"{file} differs from the host in: {[key for key in fields if stored[key] != fields[key]]}")


if __name__ == "__main__":
    main()
