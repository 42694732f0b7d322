"""The model beside what it models: js-yaml, node's semver, and the hosts' own dumps."""

import itertools
import json
import os
import random
import subprocess
import sys

import environment
import pytest
from support import plugins
from support.systems import needs_oldest_dsh
from support.world import HOSTS, host_command

from dsh_pm.checks.config import home_files
from dsh_pm.formats import ranges, yaml_render
from dsh_pm.formats.values import TextError, same, to_json
from dsh_pm.formats.yaml_document import Document
from dsh_pm.host.model import Host
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "1"))
LOAD = """
const yaml = require('js-yaml')
const js = new yaml.Type('tag:yaml.org,2002:js', {kind: 'scalar', resolve: (d) => typeof d === 'string', construct: (d) => ({'!!js': d})})
const spell = (_, v) => (typeof v === 'number' && !isFinite(v) ? (isNaN(v) ? 'nan' : v > 0 ? 'inf' : '-inf') : v)
return input.map((text) => {
  try { return JSON.parse(JSON.stringify([yaml.load(text, {schema: yaml.JSON_SCHEMA.extend(js)})], spell)) } catch { return null }
})
"""


def node(body, data):
    script = f"const input = JSON.parse(require('fs').readFileSync(0, 'utf8')); console.log(JSON.stringify((() => {{{body}}})()))"
    done = subprocess.run(
        [environment.node(), "-e", script],
        input=json.dumps(data).encode(),
        cwd=environment.TOOLS,
        capture_output=True,
        check=True,
    )
    return json.loads(done.stdout)


def disagreements_with_js_yaml(texts):
    def ours(text):
        try:
            return json.loads(json.dumps([to_json(Document(text).value)]), parse_int=float)
        except TextError:
            return None

    theirs = json.loads(json.dumps(node(LOAD, texts)), parse_int=float)
    return [(text, ours(text), other) for text, other in zip(texts, theirs, strict=True) if not same(ours(text), other)]


def test_scalars_resolve_as_in_js_yaml():
    rng, pieces = (
        random.Random(1),
        ["0", "1", "7", "9", "-", "+", ".", "_", "e", "E", "x", "o", "b", "f", ":", "inf", "NaN", "999"],
    )
    words = "yes no on off y ~ null Null NULL nUll true True TRUE tRue false 2026-12-25 1:30 1_000 017 0o17 0x1f 1e3 -.5 .5 << 1e999"
    generated = ("".join(rng.choices(pieces, k=rng.randint(1, 5))) for _ in range(3000 * ROUNDS))
    assert disagreements_with_js_yaml([f"k: {word}\n" for word in (*words.split(), *generated)]) == []


def test_awkward_files_load_or_fail_as_in_js_yaml():
    texts = [
        "a: {u: http://x:1/y, p: D:\\x}",
        "a:\tb\n\t\n\t# c\nd: 1",
        "a: >\n  one\n  two\n\n  three\nb: {u: a:b}",
        "a: &x {b: 1}\nc: {<<: *x}",
        "a: !!js b ? c : d",
        "a: !!js '!x'\nb: !!str 1\nc: !!int '2'",
        "{~: 1, 1.0: 2, 0x10: 3}",
        "\ufeff- 插件\r\n- |+\r\n  a\r\n\r\n",
        "---\n- a\n...\n",
        *(
            "[]\n- a",
            "- a\n---\n- b",
            "a: 1\na: 2",
            "1: a\n'1': b",
            "a: !js x",
            "a: @b/c",
            'a: "C:\\Users"',
            "a:\n\t- b",
            "a: *x",
            "a: !!js",
        ),
    ]
    assert disagreements_with_js_yaml(texts) == []


def test_js_yaml_reads_what_dshpm_writes():
    rng, pieces = (
        random.Random(2),
        [*"ab0 .:#-'\"\\\n\t,[{&*!|>%@`?~é\x85\xa0\u3000\u200d\u2028\ufeff", "😀", "true", "1e3"],
    )
    texts = ["".join(rng.choices(pieces, k=rng.randint(0, 5))) for _ in range(1500 * ROUNDS)]
    for spell in (yaml_render.dump, yaml_render.inline):
        assert node(LOAD, [spell([{text: text}]) for text in texts]) == [[[{text: text}]] for text in texts]


@needs_oldest_dsh
def test_a_yaml_1_2_reader_reads_what_dshpm_writes():
    """A later DSH reads patch files with the package `yaml`, which the older one already depends on."""
    rng = random.Random(4)
    pieces = [*"ab019 .:#-+_'\"\\\n\t,[{&*!|>%@`?~é\x85\xa0\u2028\ufeff", "0x", "0o", "0b", "e", "999", "inf", "null"]
    texts = ["".join(rng.choices(pieces, k=rng.randint(0, 5))) for _ in range(1500 * ROUNDS)]
    texts += ["1234e5678", "-.5", "0x" + "f" * 300]
    load = "return input.map((text) => require('./older-host/node_modules/yaml').parse(text, {schema: 'core'}))"
    for spell in (yaml_render.dump, yaml_render.inline):
        read = node(load, [spell([{text: text}]) for text in texts])
        assert [text for text, value in zip(texts, read, strict=True) if value != [{text: text}]] == []


def random_range(rng):
    def partial():
        numbers = [rng.choice("0012") for _ in range(rng.choice([1, 2, 3, 3, 3]))]
        if rng.random() < 0.2:
            numbers[-1] = rng.choice("xX*")
        tail = (
            rng.choice(["", "", "-rc.1", "-0", "-alpha", "+b"]) if len(numbers) == 3 and numbers[-1].isdigit() else ""
        )
        return rng.choice(["", "", "", "v"]) + ".".join(numbers) + tail

    def choice():
        if rng.random() < 0.15:
            return f"{partial()} - {partial()}"
        signs = ["", "=", ">", ">=", "<", "<=", "^", "^", "~", "~>", ">= ", "^ "]
        return " ".join(rng.choice(signs) + partial() for _ in range(rng.choice([1, 1, 2])))

    return " || ".join(choice() for _ in range(rng.choice([1, 1, 2])))


@pytest.mark.parametrize("prereleases", [True, False])
def test_ranges_match_as_in_nodes_semver(prereleases):
    rng = random.Random(3)
    wanted = [
        "",
        "*",
        "latest",
        "workspace:^",
        "1.2.3.4",
        ">",
        "01.0.0",
        ">= v0.0.0 || ^v0.2.0-rc.1",
        *(random_range(rng) for _ in range(600 * ROUNDS)),
    ]
    versions = [".".join(core) + tail for core in itertools.product("012", repeat=3) for tail in ("", "-rc.2", "-0")]
    script = "const s = require('semver'); return input[0].map((r) => input[1].map((v) => s.satisfies(v, r, {includePrerelease: input[2]})))"
    answers = node(script, [wanted, versions, prereleases])
    wrong = [
        (version, text)
        for text, row in zip(wanted, answers, strict=True)
        for version, answer in zip(versions, row, strict=True)
        if ranges.satisfies(version, text, prereleases) != answer
    ]
    assert wrong[:20] == []


def assert_composes_as_the_host(world, monkeypatch):
    monkeypatch.setenv("DSHPM_CACHE_DIR", world.env["DSHPM_CACHE_DIR"])
    profile = Profile.open(Layout(world.home, "web"), Host(world.host, host_command(world.host)))
    assert [row.value() for row in profile.tree.top] == Document(world.dump()).value


def random_items(rng, module):
    def row(depth=0):
        fields = {"id": rng.choice([*"abcdefgh", 7, "7"]), "name": module}
        if depth < 2 and rng.random() < 0.3:
            return {
                **fields,
                "name": "cordis:group",
                "group": True,
                "config": [row(depth + 1) for _ in range(rng.randint(0, 2))],
            }
        return {**fields, **settings()}

    def settings():
        choices = {
            "config": {rng.choice("xyz"): rng.choice([1, "no", [True]])},
            "disabled": rng.random() < 0.5,
            "extra": None,
        }
        return {key: value for key, value in choices.items() if rng.random() < 0.5}

    def item():
        target = {"id": rng.choice([*"abcdefgh", 7, "7", "timer", "webserver", "ghost"])}
        return rng.choice(
            [
                {"insert": [row(), row()]},
                {"insert": [row()], **target},
                {**target, **settings()},
                {**target, "name": module, **settings()},
                {"insert": None},
            ]
        )

    return yaml_render.dump([item() for _ in range(rng.randint(3, 12))])


@pytest.mark.parametrize("seed", range(4))
def test_generated_profiles_compose_as_in_the_host(each_host, monkeypatch, seed):
    rng = random.Random(seed)
    for _ in range(2 * ROUNDS):
        each_host.create(
            random_items(rng, "one"),
            **{name: plugins.bundle(name, patch=random_items(rng, name)) for name in ("one", "two")},
        )
        (each_host.home / "cordis.patch.yml").write_text(random_items(rng, "two"), encoding="utf-8")
        assert_composes_as_the_host(each_host, monkeypatch)


def test_the_corpus_composes_as_in_the_host(each_host, monkeypatch, shared_data):
    packages = {}
    for folder in sorted(path for path in (shared_data / "corpus").iterdir() if path.is_dir()):
        files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
        packages[json.loads(files["package.json"])["name"]] = files
    del packages["@deepseek-ai/dsh-web-app"]
    each_host.create(**packages)
    assert_composes_as_the_host(each_host, monkeypatch)
    exemptions = {
        f"{name}@{json.loads(files['package.json'])['version']}": [each_host.host] for name, files in packages.items()
    }
    (each_host.profile / "compatibility.json").write_text(json.dumps(exemptions), encoding="utf-8")
    assert_composes_as_the_host(each_host, monkeypatch)


@pytest.mark.parametrize("version", HOSTS)
@pytest.mark.skipif(sys.platform != "linux", reason="the tables were recorded on Linux")
def test_the_built_in_table_is_what_the_hosts_hold(world, version):
    run = world.use(host=version).execute(
        [sys.executable, environment.ROOT / "scripts/record_hosts.py", "--check", world.env["DSHPM_DSH"]]
    )
    assert run.status == 0, run.text


def test_env_files_set_the_names_that_node_finds(tmp_path):
    texts = [
        "A=1\r\nPATH=x\r\n",
        "export  PATH = x\n  \tdsh_home=\n",
        "\ufeffPATH=x\nHOME=y",
        "# PATH=x\n  # HOME=x\nSHELL\nA=b # ENV=x\n",
        "KEY=\"one\nPATH=two\"\nB='\nHOME=x'\nC=`\nENV=x`\nSHELL=x\n",
        'KEY="never closed\nPATH=x\n',
        "A=\nPATH=x\n",
        "set PATH=x\n$env:HOME=x\nSHELL: x\n",
    ]
    script = "console.log(JSON.stringify(JSON.parse(process.argv[1]).map((text) => util.parseEnv(text))))"
    parsed = json.loads(subprocess.check_output([environment.node(), "-e", script, json.dumps(texts)]))
    for text, variables in zip(texts, parsed, strict=True):
        (tmp_path / ".env").write_bytes(text.encode())
        profile = Profile.open(Layout(tmp_path, "web"), Host("0.2.1-rc.2"))
        named = {finding.subject for finding in home_files.env_faults(profile, tmp_path)}
        assert named == set(filter(profile.host.refuses_in_env_file, variables)), text
