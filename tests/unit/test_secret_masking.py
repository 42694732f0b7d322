"""Generated configs: a planted secret is in no masked form, and replacing secrets loses nothing."""

import json

import pytest
from support.plugins import bundle, plain, under, write
from support.profiles import open_profile, write_profile
from support.secret_configs import MARK, configs

from dsh_pm.changes import config as row_config
from dsh_pm.checks.config import known_secrets
from dsh_pm.formats import secret_memory, secrets, yaml_render, yaml_repair
from dsh_pm.formats.values import Js, TextError
from dsh_pm.formats.yaml_document import Document
from dsh_pm.host.scratch_home import cause_in
from dsh_pm.pnpm.failure import Failure
from dsh_pm.profile.layout import Layout


def spellings(config):
    block = yaml_render.dump([{"id": "a", "config": config}])
    yield block
    yield block.replace("\n", "\r\n")
    yield yaml_render.inline([{"id": "a", "config": config}]) + "\n"
    yield block + "- name: @not/yaml\n"
    yield "[]\n" + "".join(f"# {line}\n" for line in block.splitlines())


def test_a_planted_secret_is_masked_in_values_and_in_diffs():
    for config in configs(400):
        assert MARK not in repr(secrets.mask(config)), config
        for text in spellings(config):
            assert MARK not in secrets.unified("f.yml", None, text.encode()), text
            assert len(secrets.mask_lines("f.yml", text)) == text.count("\n") + 1


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("srv --api-key X --port 3", "srv --api-key *** --port 3"),
        ("srv --token 'X Y' -v", "srv --token '***' -v"),
        ('{"apiKey": {"a": "}X"}, "n": 1}', '{"apiKey": ***, "n": 1}'),
        ("https://h/?token=X&a=1", "https://h/?token=***&a=1"),
        ("curl -u me:X h", "curl -u me:*** h"),
    ],
)
def test_the_text_around_a_secret_stays(text, masked):
    assert secrets.mask(text) == secrets.replace_in_text(text) == masked


@pytest.mark.parametrize(
    "fields",
    [
        {"url": f"https://pond.example/mcp/a{MARK}b/sse"},
        {"url": f"https://pond.example/mcp?ak=x{MARK}&transport=http"},
        {"url": f"https://pond.example/mcp?sig={MARK}00#x{MARK}"},
        {"url": f"https://pond.example/mcp?x{MARK}=="},
        {"url": Js(f'`https://pond.example/${{process.env.A ?? ""}}?ak=x{MARK}`')},
        {"headers": {"X-Session": f"x{MARK}"}},
        {"env": {"JWT": f"a.b.{MARK}", "PIN": int(MARK * 2), "DB": f"postgres://me:x{MARK}@pond/db"}},
        {"env": {"A": f"/{MARK}abcDEFghiJKLmnoPQR", "B": Js(f'process.env.B || "x{MARK}"')}},
        {"args": ["run", "-e", f"API_KEY_PROD=x{MARK}", f"--env=A=x{MARK}", f"-eB=x{MARK}"]},
        {"args": ["mcp-remote", f"https://pond.example/{MARK}ab/mcp", "--header", f"X-Session: x{MARK}"]},
        {"args": ["-u", f"me:x{MARK}", "--config", json.dumps({"ak": f"x{MARK}wxyz"})]},
        {"args": ["-c", f"cd a && JWT=x{MARK} srv", f"--id={MARK}abcdef0123456789"]},
    ],
)
def test_a_servers_values_are_masked_whatever_their_names(fields):
    config = {"serverName": "pond", **fields}
    assert MARK not in repr(secrets.mask(config))
    for text in list(spellings(config))[:3]:
        assert MARK not in secrets.unified("f.yml", None, text.encode()), text


def test_a_servers_values_are_masked_in_a_broken_file_and_in_comments():
    config = {"serverName": "a", "url": f"https://pond.example/x{MARK}", "headers": {"X-Session": f"x{MARK}"}}
    for text in spellings(config):
        assert MARK not in secrets.unified("f.yml", None, text.encode()), text


def test_a_servers_plainly_harmless_values_are_shown():
    config = {
        "serverName": "pond",
        "url": "https://api.pond.example:8443/v1/mcp-server/?transport=http&readonly=true",
        "headers": {"Accept": "application/json", "X-A": Js('`Bearer ${process.env.A ?? ""}`')},
        "env": {"LOG_LEVEL": "trace", "PORT": "8080", "DATA": "D:\\笔记", "B": Js("process.env['B']")},
        "args": ["-y", "@pond/server-memory@1.2.3", "-e", "TOKEN", "-e", "DEBUG=true", "/srv/notes", "--port=80"],
    }
    assert secrets.mask(config) == config


def test_a_user_id_an_address_and_plain_json_in_a_servers_arguments_are_shown():
    arguments = ["-u", "1000:1000", "-u", "http://pond.example/mcp", '{"theme": "solarized", "dir": "/srv/a1b2c3"}']
    config = {"serverName": "pond", "args": arguments}
    assert secrets.mask(config) == config


@pytest.mark.parametrize("printed", ["a%2Bb%2Fc%20%22d1%3D", "a%2Bb%2Fc+%22d1%3D", 'a+b/c \\"d1='])
def test_a_secret_is_hidden_where_a_program_has_escaped_it(printed):
    secret = 'a+b/c "d1='
    assert secrets.hide(f"GET /?k={printed} failed", {"apiKey": secret}) == "GET /?k=*** failed"
    with secret_memory.remembering():
        secret_memory.current().learn(secret, secret_memory.Secret("LICENCE", is_unique=True))
        assert secrets.hide(f"GET /?k={printed} failed", {}) == "GET /?k=*** failed"


def test_references_and_quantities_are_shown():
    config = {
        "maxToken": 100_000,
        "authorization": Js("`Bearer ${process.env['MY_TOKEN']}`"),
        "auth": {"type": "password"},
        "args": ["--token", "--verbose", "--max-tokens", 4096, "--token-file", "a.txt", "--token=$TOKEN"],
        "prompt": "Never print a token or a password to the user.",
        "env": Js("({token: process.env.TOKEN})"),
    }
    assert secrets.mask(config) == config
    assert secrets.replace_in_text("override 'dsh-token': config.n") == "override 'dsh-token': config.n"


@pytest.mark.parametrize("value", ["*hunter2", "!hunter2", "!hunter2! x", "!hunter2 [a]", "!!int hunter2", '"hunter2'])
def test_a_parse_error_does_not_repeat_the_value(value):
    for read in (lambda: Document(f"password: {value}"), lambda: yaml_repair.parse_value(value)):
        with pytest.raises(TextError) as raised:
            read()
        assert "hunter" not in str(raised.value)


def test_a_common_word_from_a_server_is_hidden_only_where_it_stands_alone():
    config = {"serverName": "a", "env": {"USER": "otter"}}
    assert secrets.hide("dsh-otter: no user 'otter'", config) == "dsh-otter: no user '***'"


def test_a_plugins_error_does_not_quote_the_homes_private_files(tmp_path):
    env = '\ufeffexport PHRASE="open sesame"\r\nWORD=swordfish # mine\r\nLOG_LEVEL=trace\r\n'
    write(tmp_path, {".env": env, ".credentials.yaml": "refs: {POND: hunter22}\n", "work/.env": "B=hunter33\n"})
    with secret_memory.remembering():
        known_secrets.learn_home(Layout(tmp_path, "web"), tmp_path / "work")
        assert secrets.hide("open sesame, swordfish, hunter22, hunter33, trace", {}) == "***, ***, ***, ***, trace"
        assert secrets.replace_in_text("hunter22 swordfish") == "*** swordfish"


@pytest.mark.parametrize(
    ("declared", "masked"),
    [
        ("z.object({ color: z.string(), door: z.string().role('secret') })", {"door"}),
        ("z.object({ color: z.string(),\n  // Mine\n  'door': z.array(z.string()).role(ROLE) })", {"door"}),
        ('z.object({ color: z.string(), door: z.string().description("a: b.c(").role("secret") })', {"door"}),
        ("z.object({ color: z.string().role('color'), door: z.string() })", set()),
        ("z.object({ color: z.string(), [KEY]: z.string().role('secret') })", {"color", "door"}),
        (
            "z.object({ color: z.string(), door: hidden() }); hidden = () => z.string().role('secret')",
            {"color", "door"},
        ),
        ("z.object({ color: z.string(), door: old ? text : z.string().role('secret') })", {"color", "door"}),
    ],
)
def test_without_the_schema_a_secret_key_that_the_code_computes_masks_the_whole_config(tmp_path, declared, masked):
    config = {"color": "light green", "door": "open sesame"}
    plugin = bundle("otter", code=f"export const Config = {declared}\n")
    profile = open_profile(write_profile(tmp_path, {"otter": plugin}, json.dumps([{"id": "otter", "config": config}])))
    with secret_memory.remembering():
        shown = row_config.masked(row_config.find(profile, "otter"))
        assert {key for key in config if shown[key] == "***"} == masked
        assert "light green" not in [value for value, _secret in secret_memory.current().to_store]


def test_another_programs_output_is_cleaned_by_value():
    assert (
        secrets.hide("expected number but got hunter2", {"apiKey": {"a": "hunter2"}}) == "expected number but got ***"
    )
    assert secrets.mask_at(("apiKey", "openai"), ["hunter2"]) == ["***"]


@pytest.mark.parametrize("unit", ["A", "sub", "://a:b", "key: ", "key:[", "token ", "\\", " ", "--key ", "pat:'", "\n"])
def test_a_long_value_is_masked_to_its_end(unit):
    """A search that is quadratic in any of these would take minutes."""
    text = json.dumps({"url": "data:token;" + unit * (100_000 // len(unit)), "password": "hunter2"})
    assert "hunter" not in secrets.unified("f.json", None, text.encode())


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("{pin: &p hunter22, token: *p}", "***"),
        ("{pin: &p otter, token: *p}", "***"),
        ("{pin: &p 123456, token: *p}", "***"),
        ("{pin: hunter22, token: hunter22}", "***"),
        ("{pin: a/hunter22/b, token: hunter22}", "a/***/b"),
        ("{pin: postgres, password: postgres}", "postgres"),
    ],
)
def test_a_secret_is_masked_under_another_key_too(tmp_path, written, shown):
    write_profile(tmp_path, {"otter": bundle("otter")}, f"- id: otter\n  config: {written}\n")
    profile = open_profile(tmp_path)
    with secret_memory.remembering():
        masked = row_config.masked(row_config.find(profile, "otter"))
    assert masked["pin"] == shown


def test_a_long_line_of_pnpm_is_masked_before_it_is_cut():
    line = f"{'x ' * 490}https://me:hunter2hunter2@pond.example/ {'x ' * 50}"
    summary = Failure(line).summary
    assert "hunter" not in summary
    assert summary.endswith("[...]")


def test_a_long_error_of_dsh_is_masked_before_it_is_cut():
    cause = cause_in(f"Error: {'x ' * 137}https://me:hunter2hunter2@pond.example/ {'x ' * 50}")
    assert "hunter" not in cause
    assert cause.endswith("[...]")


SCHEMA = "export const Config = z.object({ color: z.string(), door: z.string().role('secret') })\n"
SHARED = under("node_modules/shared", plain("shared", code=SCHEMA))
IN_FILE = "- insert: [{id: otter, name: ./otter.mjs, config: {color: light green, door: open sesame}}]\n"
OVERRIDE = "- id: otter\n  config: {color: light green, door: open sesame}\n"
KIT = plain("kit", dependencies={"shared": "1"}, peerDependencies={"@deepseek-ai/schemastery": "*"})


@pytest.mark.parametrize(
    ("needs", "patch", "files"),
    [
        ("shared", OVERRIDE, SHARED),
        ("kit", OVERRIDE, {**SHARED, **under("node_modules/kit", KIT)}),
        ("shared", OVERRIDE.replace("open sesame", "!!js \"process.env.DOOR ?? 'open sesame'\""), SHARED),
        (None, IN_FILE, {"otter.mjs": "export * from './lib/schema.mjs'", "lib/schema.mjs": SCHEMA}),
        (None, "[]", {"../../cordis.patch.yml": IN_FILE, "../../otter.mjs": SCHEMA}),
    ],
)
def test_without_the_schema_a_mark_is_found_outside_the_plugins_own_file(tmp_path, needs, patch, files):
    packages = {"otter": bundle("otter", dependencies={needs: "1"})} if needs else {}
    profile = open_profile(write_profile(tmp_path, packages, patch, files))
    with secret_memory.remembering():
        known_secrets.learn_config(profile)
        shown = str(secrets.mask(profile.tree.row("otter").config))
    assert "light green" in shown and "sesame" not in shown
