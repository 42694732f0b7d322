"""The link check against real Node: the written samples, and seeded random module graphs."""

import json
import os
import random
import subprocess

import environment
import pytest
from support.code_samples import FAULTY, FINE, dependency, importing, plugin
from support.plugins import write
from support.profiles import APPLY, check, write_profile

GRAPHS = 300 * int(os.environ.get("FUZZ_ROUNDS", "1"))
# Loads each package as DSH's loader does, and prints why it failed.
LOAD = """
const verdicts = {}
process.on('unhandledRejection', () => {})
for (const name of JSON.parse(process.getBuiltinModule('fs').readFileSync(0))) {
  try {
    let plugin = await import(name)
    plugin = plugin.default ?? plugin
    if (plugin.__esModule) plugin = plugin.default ?? plugin
    verdicts[name] = typeof plugin === 'function' || typeof plugin.apply === 'function' ? null : 'not a plugin'
  } catch (error) {
    verdicts[name] = String(error)
  }
}
console.log(JSON.stringify(verdicts))
"""


@pytest.fixture(autouse=True)
def node_on_path(monkeypatch):
    monkeypatch.setenv("PATH", str(environment.node().parent))


def verdicts(home, packages):
    """For each package: why Node fails to load it, and dshpm's findings."""
    names = {f"p{number}": label for number, label in enumerate(packages)}
    patch = "- insert:\n" + "".join(f"    - {{id: {name}, name: {name}}}\n" for name in names)
    installed = {
        name: {k: v for k, v in packages[label].items() if k != "cordis.patch.yml"} for name, label in names.items()
    }
    write_profile(home, installed, patch, {"load.mjs": LOAD})
    command = [environment.node(), home / "profiles" / "web" / "load.mjs"]
    done = subprocess.run(command, input=json.dumps(list(names)), capture_output=True, encoding="utf-8", check=True)
    failures, found = json.loads(done.stdout), check(home)
    return {label: (failures[name], [each for each in found if each.subject == name]) for name, label in names.items()}


def test_samples_that_node_loads_raise_nothing(tmp_path):
    assert {label: both for label, both in verdicts(tmp_path, FINE).items() if both != (None, [])} == {}


def test_samples_that_node_rejects_get_their_error_with_a_line(tmp_path):
    samples = {(code, label): files for code, group in FAULTY.items() for label, files in group.items()}
    wrong = {
        label: (failure, found)
        for (code, label), (failure, found) in verdicts(tmp_path, samples).items()
        if not (failure and [(each.code, each.is_error) for each in found] == [(code, True)] and found[0].at.line)
    }
    assert not wrong, "\n".join(map(str, wrong.items()))


def test_valid_code_that_the_grammar_rejects_is_no_error(tmp_path, monkeypatch):
    sample = importing("export { default as a } from './a.json' with { type: 'json' }", {"a.json": "{}"})
    failure, found = verdicts(tmp_path, {"gap": sample})["gap"]
    assert (failure, [each.code for each in found]) == (None, ["unknown"])
    monkeypatch.setenv("PATH", "")
    assert [(each.code, each.severity) for each in check(tmp_path)] == [("syntax-error", "warning")]


def test_linked_typescript_is_read_without_its_types(tmp_path):
    types = "export interface Shape {}\nexport const size: number = 1\n"
    sources = {
        "fine": "import { type Shape, size } from './types.ts'\nimport type { Gone } from 'gone'\n",
        "type-as-value": "import { Shape } from './types.ts'\n",
        "js-for-ts": "import { size } from './types.js'\n",
        "enum": "enum Size { Small }\n",
    }
    home = write_profile(tmp_path / "home", {}, "", {"load.mjs": LOAD})
    rows = []
    for name, source in sources.items():
        folder = write(tmp_path / name, plugin("", {"a.ts": source + APPLY, "types.ts": types}))
        rows.append((folder / "a.ts").as_uri())
    profile = write(
        home / "profiles" / "web", {"cordis.patch.yml": json.dumps([{"insert": [{"name": row} for row in rows]}])}
    )
    done = subprocess.run(
        [environment.node(), profile / "load.mjs"], input=json.dumps(rows), capture_output=True, encoding="utf-8"
    )
    errors = {each.subject: each.code for each in check(home) if each.is_error}
    assert [bool(failure) for failure in json.loads(done.stdout).values()] == [False, True, True, True]
    assert [errors.get(row) for row in rows] == [None, "export-missing", "module-missing", "syntax-error"]


class Graph:
    """A package whose files import one another, mostly in ways that work."""

    NAMES = ("a", "b", "c")

    def __init__(self, seed):
        self.random = pick = random.Random(seed)
        folders, extensions = ["", "lib/"], [".js", ".js", ".mjs", ".cjs", ".json"]
        self.paths = [f"{pick.choice(folders)}m{n}{pick.choice(extensions)}" for n in range(pick.randint(1, 5))]
        self.type = pick.choice(["module", "module", "commonjs", None])
        self.is_module = {
            path: path.endswith(".mjs")
            or (path.endswith(".js") and (self.type or pick.choice(["module", ""])) == "module")
            for path in self.paths
        }

    def rarely(self):
        return self.random.random() < 0.04

    def specifier(self, importer, target):
        pick = self.random
        if self.rarely():
            return pick.choice(
                ["./gone.js", "gone", "fish/gone", "#gone", f"otter/{target}", f"./{target.split('.')[0]}"]
            )
        relative = ("../" if "/" in importer else "./") + target
        return pick.choice([relative, relative, relative, f"#own/{target}", f"otter/own/{target}"])

    def module(self, path, is_entry=False):
        pick = self.random
        free = [*self.NAMES, "default"][: 3 if is_entry else 4]
        pick.shuffle(free)
        lines = []
        for number in range(pick.randint(is_entry, 3)):
            target = pick.choice([*self.paths, "fish", "fish/extra"])
            is_json = target.endswith(".json")
            source = f"'{target if target.startswith('fish') else self.specifier(path, target)}'"
            name = "default" if is_json and not self.rarely() else pick.choice([*self.NAMES, "default"])
            forms = [f"import {{ {name} as i{number} }} from", f"import * as i{number} from", "import"]
            if not is_json:
                forms += ["export * from", "export * from", f"export {{ {name} as {free[-1]} }} from"]
            form = pick.choice(forms)
            if form.startswith("export {"):
                free = free[:-1] or [f"x{number}"]
            lines.append(f"{form} {source}" + (" with { type: 'json' }" if is_json and not self.rarely() else ""))
        for name in (name for name in free if pick.random() < 0.8):
            forms = [
                f"export const {name} = 1",
                f"export function {name}() {{}}",
                f"let _{name}; export {{ _{name} as {name} }}",
            ]
            lines.append("export default 1" if name == "default" else pick.choice(forms))
        if self.rarely():
            lines.append(pick.choice(["module.exports = {}", "f(", "export { nothing }"]))
        return ";\n".join([*lines, "export {}"])

    def commonjs(self, path):
        pick, lines = self.random, []
        # Node cannot require an ES module that is still being linked, which is not modelled.
        later = [each for each in self.paths[self.paths.index(path) + 1 :] if not self.is_module[each]]
        for target in pick.sample(later, min(len(later), 2)):
            specifier = self.specifier(path, target)
            bare = specifier.removesuffix(".js") if specifier[0] == "." and pick.random() < 0.5 else specifier
            lines.append(
                pick.choice(["require('{}')", "var r = require('{}')", "try {{ require('{}') }} catch {{}}"]).format(
                    bare
                )
            )
        names = [name for name in self.NAMES if pick.random() < 0.85]
        if pick.random() < 0.4:
            members = [pick.choice([name, name, f"{name}: a", f"'{name}': b", f"{name}: 1"]) for name in names]
            lines.append(f"var a, b, c; module.exports = {{ {', '.join(members)} }}")
        else:
            forms = ["exports.{} = 1", "module.exports.{} = 1", "Object.defineProperty(exports, '{}', {{ value: 1 }})"]
            lines += [pick.choice(forms).format(name) for name in names]
        return ";\n".join(lines)

    def files(self):
        pick = self.random
        files = {
            path: "{}" if path.endswith(".json") else self.module(path) if self.is_module[path] else self.commonjs(path)
            for path in self.paths
        }
        files["entry.mjs"] = self.module("entry.mjs", is_entry=True) + ("" if self.rarely() else f";\n{APPLY}")
        conditions = [
            ("import", "./esm.mjs"),
            ("require", "./cjs.cjs"),
            ("browser", "./gone.js"),
            ("node", "./cjs.cjs"),
        ]
        main = dict(pick.sample(conditions, pick.randint(2, 4)))
        fish = {"esm.mjs": "export let a, b; export default 1", "cjs.cjs": "exports.a = exports.c = 1"}
        exports = {
            ".": main,
            "./extra": pick.choice(["./esm.mjs", ["bad", "./cjs.cjs"], {"node": main, "default": "./esm.mjs"}]),
        }
        own = {"exports": {".": "./entry.mjs", "./own/*": "./*"}, "imports": {"#own/*": "./*"}}
        return plugin("", {**files, **dependency(fish, exports=exports)}, type=self.type, **own)


def test_random_module_graphs_are_judged_as_node_judges_them(tmp_path):
    found = {}
    for start in range(0, GRAPHS, 300):
        found |= verdicts(tmp_path / str(start), {seed: Graph(seed).files() for seed in range(start, start + 300)})
    wrong = {seed: both for seed, both in found.items() if bool(both[0]) != any(each.is_error for each in both[1])}
    assert not wrong, "\n".join(map(str, wrong.items()))
    assert 0.25 < sum(failure is None for failure, _ in found.values()) / GRAPHS < 0.75
