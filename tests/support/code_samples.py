"""Plugins that need nothing of DSH, each with the error that it has. Real Node confirms every verdict."""

import json

from support.plugins import bundle, under
from support.profiles import APPLY

CJS = {"type": "commonjs"}
NO_TYPE = {"type": None}


def plugin(code, files=None, **fields):
    made = bundle("otter", code=code, files=files, **fields)
    manifest = {key: value for key, value in json.loads(made["package.json"]).items() if value is not None}
    return {**made, "package.json": json.dumps(manifest, indent=2)}


def dependency(files, name="fish", **fields):
    return under(f"node_modules/{name}", {"package.json": json.dumps({"name": name, **fields}), **files})


def importing(line, files=None, **fields):
    return plugin(f"{line}\n{APPLY}", files, **fields)


def with_fish(line, source, **fields):
    return importing(line, dependency({"index.js": source}, **fields))


_DUAL = dependency(
    {"a.mjs": "export const a = 1", "b.cjs": "exports.b = 1", "lib/x.mjs": "", "lib/private/y.mjs": ""},
    exports={".": {"import": "./a.mjs", "require": "./b.cjs"}, "./*": "./lib/*.mjs", "./private/*": None},
)
_OWN_REQUIRE = "import { createRequire } from 'node:module'\nconst require = createRequire(import.meta.url)\n"

FINE = {
    "own files": importing("import b, { c as d } from './b.js'", {"b.js": "export default 1; export let c"}),
    "destructured exports": importing(
        "import { a, c, d } from './b.js'", {"b.js": "export const { a, b: [c = 1] = [], ...d } = {}"}
    ),
    "string names": importing("import { 'a b' as x } from './b.js'", {"b.js": "const x = 1; export { x as 'a b' }"}),
    "keywords as names": importing(
        "import { null as a, catch as c } from './b.js'",
        {"b.js": "let b; export { b as null, b as catch, b as import }"},
    ),
    "a dependency without package.json": importing("import 'fish'", {"node_modules/fish/index.js": ""}),
    "a package that is named like a built-in": plugin(
        "require('punycode/'); exports.apply = () => {}", dependency({"index.js": ""}, "punycode"), **CJS
    ),
    "names of built-in modules": importing("import fs, { promises } from 'fs'\nimport { mock } from 'node:test'"),
    "a data address": importing("import a from 'data:text/javascript,export default 1'"),
    "a null default": importing("export default null"),
    "loose commonjs": plugin("with (Math) var package = 0755\nexports.apply = () => {}", **CJS),
    "query and escapes": importing("import './a%20b.js?v=1'", {"a b.js": ""}),
    "a cycle of stars": importing(
        "import { c } from './a.js'", {"a.js": "export * from './b.js'", "b.js": "export * from './a.js'; export let c"}
    ),
    "conditions": importing("import { a } from 'fish'\nimport 'fish/x'", _DUAL),
    "require takes its own condition": importing(f"{_OWN_REQUIRE}require('fish')", _DUAL),
    "imports": importing("import { b } from '#b'", {"b.js": "export let b"}, imports={"#*": {"node": "./*.js"}}),
    "self reference": importing("import 'otter/b'", {"b.js": ""}, exports={".": "./index.js", "./b": "./b.js"}),
    "a dependency's neighbour": importing(
        "import 'fish'", {**dependency({"index.js": "require('eel')"}), **dependency({"index.js": ""}, "eel")}
    ),
    "main without extension": importing("import 'fish'", dependency({"lib/index.js": ""}, main="lib")),
    "json": importing("import data from './a.json' with { type: 'json' }", {"a.json": "\ufeff{}"}),
    "commonjs names": with_fish("import { a, b } from 'fish'", "exports.a = 1; module.exports['b'] = 2"),
    "commonjs literal": with_fish("import { a, b } from 'fish'", "const a = 1; module.exports = { a, b: a }"),
    "commonjs passes names on": importing(
        "import { a } from 'fish'", dependency({"index.js": "module.exports = require('./a')", "a.js": "exports.a = 1"})
    ),
    "a require that may fail": plugin(
        "try { require('no') } catch {}\nif (0) require('no')\n0 && require('no')\nconst f = () => require('no')\n"
        "exports.apply = () => {}",
        **CJS,
    ),
    "a require after a return": plugin("exports.apply = () => {}\nif (1) return\nrequire('no')", **CJS),
    "a require after a return in a switch": plugin(
        "exports.apply = () => {}\nswitch (1) { case 1: return }\nrequire('no')", **CJS
    ),
    "a compiled default that gains apply": plugin(
        "const otter = {}\nObject.assign(otter, { apply() {} })\nmodule.exports = { __esModule: true, default: otter }",
        **CJS,
    ),
    "words in comments and strings": importing("// import 'no'\nconst a = `import 'no'; require('no') </b> @x`"),
    "a guarded global": importing("if (typeof module !== 'undefined') module.exports = 1"),
    "a global from a shim": importing("import './b.js'\n__dirname.length", {"b.js": "globalThis.__dirname = ''"}),
    "detected as a module": importing("", **NO_TYPE),
    "detected as commonjs": plugin("module.exports = { apply() {} }", **NO_TYPE),
    "compiled default": plugin(
        'Object.defineProperty(exports, "__esModule", { value: true })\nexports.default = () => {}', **CJS
    ),
    "a default class": plugin("export default class {}"),
    "a default that gains apply": plugin("const p = {}\nObject.assign(p, { apply() {} })\nexport default p"),
    "a default spread": plugin("const p = { apply() {} }\nexport default { ...p }"),
    "apply through a star": plugin("export * from './b.js'", {"b.js": APPLY}),
    "a namespace as default": plugin("import * as b from './b.js'\nexport default b", {"b.js": APPLY}),
    "a bom, a shebang and crlf": plugin("\ufeffimport './b.js'\r\n" + APPLY, {"b.js": "#!/usr/bin/env node\r\n"}),
    "built-in modules": importing("import 'fs/promises'\nimport 'node:test'\nimport 'node:timers/promises'"),
    "new syntax": importing("class A { static #a = 1n; static { 0 ?? 1 } }\n/[\\p{L}--a]/v\n{ using x = null }"),
    "var twice": importing("var a; var a; function b() {}\nfor (var c of []);\nexport { c }"),
}

FAULTY = {
    "module-missing": {
        "no extension": importing("import './b'", {"b.js": ""}),
        "a folder": importing("import './b'", {"b/index.js": ""}),
        "deep in a dependency": with_fish("import 'fish'", "const { a } = require('./gone')"),
        "not exported": importing("import 'fish/private/y'", _DUAL),
        "subpath without extension": importing("import 'fish/a'", dependency({"a.js": ""})),
        "only for require": importing("import 'fish'", dependency({"a.js": ""}, exports={"require": "./a.js"})),
        "not in imports": importing("import '#b'"),
        "awaited": importing("const b = await import('./b.js')"),
        "own require": importing(f"{_OWN_REQUIRE}const {{ version }} = require('../nowhere.json')"),
        "no such built-in": importing("import 'node:otter'"),
        "no such part of a built-in": importing("import 'fs/otter'"),
        "a bundler's alias": importing("import '@/b.js'", {"b.js": ""}),
        "another runtime's scheme": importing("import 'npm:fish'"),
        "a broken package.json": importing("import 'fish'", dependency({"package.json": "{,", "index.js": ""})),
    },
    "export-missing": {
        "of a built-in": importing("import { exists } from 'fs/promises'"),
        "default": importing("import b from './b.js'", {"b.js": "export let b"}),
        "default through a star": importing(
            "import b from './a.js'", {"a.js": "export * from './b.js'", "b.js": "export default 1"}
        ),
        "re-export": importing("export { a } from './b.js'", {"b.js": "export let b"}),
        "two stars": importing(
            "import { x } from './a.js'",
            {"a.js": "export * from './b.js'; export * from './c.js'", "b.js": "export let x", "c.js": "export let x"},
        ),
        "a commonjs function": with_fish("import { a } from 'fish'", "function f() {}; f.a = 1; module.exports = f"),
        "a commonjs literal": with_fish("import { a } from 'fish'", "module.exports = { a: 1 }"),
        "a name from json": importing("import { a } from './a.json' with { type: 'json' }", {"a.json": '{"a": 1}'}),
    },
    "syntax-error": {
        "an octal escape": importing("import './b.js'", {"b.js": "const reset = '\\033[0m'"}),
        "declared twice in a function": importing("function f() { let a; let a }"),
        "a bad regular expression": plugin("/(/\nexports.apply = () => {}", **CJS),
        "in a second file": importing("import './b.js'", {"b.js": "let a = (1"}),
        "types in javascript": importing("const a: number = 1"),
        "jsx": importing("const a = () => <b>x</b>"),
        "a decorator": importing("@sealed class A {}"),
        "await in a plain function": importing("function f() { await g() }"),
        "import in a block": importing("if (1) { import a from 'fs' }"),
        "declared twice": importing("import a from 'fs'\nconst a = 1"),
        "exported twice": importing("const a = 1\nexport { a as apply }"),
        "export of nothing": importing("export { a }"),
        "return in a module": importing("return"),
        "bad json": plugin("require('./a.json'); exports.apply = () => {}", {"a.json": "{,}"}, **CJS),
    },
    "module-format": {
        "require in a module": importing("const fs = require('fs')"),
        "__dirname in a module": importing("import { join } from 'path'\nconst a = join(__dirname, 'a')"),
        "mixed without a type": plugin("import 'fs'\nmodule.exports = () => {}", **NO_TYPE),
        "export in commonjs": importing("", **CJS),
        "export in .cjs": importing("import './b.cjs'", {"b.cjs": "export let b"}),
        "json without its type": importing("import a from './a.json'", {"a.json": "{}"}),
        "css": importing("import './a.css'", {"a.css": ""}),
        "installed typescript": plugin("", {"a.ts": APPLY}, main="a.ts"),
    },
    "not-a-plugin": {
        "the default wins over apply": importing("export default { name: 'otter' }"),
        "apply is null": plugin("export const apply = null"),
        "the default's apply is data": plugin("export default { apply: 'otter' }"),
        "apply is data": plugin("export const apply = 1"),
        "empty commonjs": plugin("exports.depth = 3", **CJS),
        "a commonjs object": plugin("module.exports = { name: 'otter' }", **CJS),
        "a default from elsewhere": plugin("export { default } from './b.js'", {"b.js": "export default 'otter'"}),
    },
}
