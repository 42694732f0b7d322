"""Adding, importing, listing and removing MCP servers, and carrying them in set-up files. No process starts."""

import json
import os
from contextlib import contextmanager
from pathlib import Path

import environment
import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.plugins import bundle, write
from support.profiles import WEB, write_profile
from support.world import MID, NEW, OLD

from dsh_pm.changes import mcp_import, mcp_server
from dsh_pm.changes.mcp_server import Server
from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.formats import secrets, yaml_render
from dsh_pm.formats.values import Js, map_leaves, to_json
from dsh_pm.formats.yaml_document import Document
from dsh_pm.host.model import Host
from dsh_pm.operations import config, history, listing, mcp, plugins, profiles, sync
from dsh_pm.operations.session import Options, Session

CLIENT = "'@deepseek-ai/dsh-mcp-client'"
URL = "https://pond.example/mcp"
SCHEMA = json.loads((environment.ROOT / "dsh_pm/dshpm.schema.json").read_text("utf-8"))


def row(name, fields="command: npx", head=None):
    head = f"id: {name}-row, " if head is None else head
    return f"- insert: [{{{head}name: {CLIENT}, config: {{serverName: {name}, transport: stdio, {fields}}}}}]\n"


class User:
    def __init__(self, folder, version=NEW):
        self.folder, self.home, self.version = folder, folder / "home", version
        self.patch = self.home / "profiles/web/cordis.patch.yml"
        write(folder / "bin", {"npx": "", "npx.cmd": ""})
        (folder / "bin/npx").chmod(0o755)
        self.env = {"PATH": str(folder / "bin"), "PATHEXT": ".CMD", "DSHPM_CACHE_DIR": os.environ["DSHPM_CACHE_DIR"]}
        write_profile(self.home, {})

    @contextmanager
    def session(self, **options):
        with Session(Options(env=self.env, cwd=self.folder, home=str(self.home), **options)) as session:
            session.host = Host(self.version)
            yield session

    def do(self, operation, *arguments, **keywords):
        with self.session() as session:
            return operation(session, *arguments, **keywords)

    def add(self, *arguments, **keywords):
        return self.do(mcp.add_server, *arguments, **keywords).outcome.plan

    def refused(self, *arguments, **keywords):
        before = self.patch.read_bytes()
        with pytest.raises(Refusal) as caught:
            self.do(*arguments, **keywords)
        assert self.patch.read_bytes() == before and caught.value.findings[-1].hint
        return caught.value.findings[-1]

    def config(self, name):
        return self.do(config.get_value, name).value

    def states(self):
        return {each["name"]: each["enabled"] for each in self.do(listing.list_servers)}

    def sync(self, text, **keywords):
        return self.do(sync.sync, write(self.folder, {"dshpm.yml": text}) / "dshpm.yml", **keywords).plan


@pytest.fixture
def user(tmp_path):
    return User(tmp_path)


def codes(plan):
    return [finding.code for finding in plan.findings]


def read(text):
    data = text if isinstance(text, bytes) else (text if isinstance(text, str) else json.dumps(text)).encode()
    servers, findings = mcp_import.read(data, "<stdin>", Path("/project"))
    return {server.name: dict(server.fields) for server in servers}, findings


@pytest.mark.parametrize("version", [OLD, MID, NEW])
def test_adding_again_changes_nothing_and_other_values_need_force(tmp_path, version):
    user = User(tmp_path, version)
    assert codes(user.add("pond", ["npx", "-y", "pond"], env={"LEVEL": "1"})) == []
    # DSH's client starts a command through cross-spawn, so npx.cmd needs no 'cmd /c' on Windows.
    wanted = {"serverName": "pond", "transport": "stdio", "command": "npx", "args": ["-y", "pond"]}
    assert user.config("pond") == wanted | {"env": {"LEVEL": "1"}}
    user.do(config.set_keys, "pond", [("toolCallTimeoutMs", 5)])
    assert not user.add("pond", ["npx", "-y", "pond"], env={"LEVEL": "1"}).changed
    found = user.refused(mcp.add_server, "pond", ["npx", "-y", "pond"], env={"LEVEL": "2"})
    assert found.code == "mcp-exists" and found.message.endswith(": env") and "--force" in found.hint
    user.add("pond", url=URL, force=True)
    wanted = {"serverName": "pond", "transport": "streamable-http", "url": URL, "toolCallTimeoutMs": 5}
    assert user.config("pond") == wanted
    user.do(history.undo)
    assert user.config("pond")["command"] == "npx"


def test_a_variable_is_passed_on_and_its_value_is_not_written(user):
    user.env["TOKEN"] = "hunter2222"
    write(user.home, {".env": "export IN_FILE=1\n"})
    plan = user.add("a", ["npx", "$${env:TEXT}"], env={"TOKEN": None, "IN_FILE": None, "B": "`${env:UNSET}`"})
    assert [(each.code, "UNSET" in each.message) for each in plan.findings] == [("mcp-variable-unset", True)]
    assert user.config("a")["args"] == ["${env:TEXT}"]
    assert user.config("a")["env"] == {
        "TOKEN": Js('process.env.TOKEN ?? ""'),
        "IN_FILE": Js('process.env.IN_FILE ?? ""'),
        "B": Js('`\\`${process.env.UNSET ?? ""}\\``'),
    }
    assert not any(b"hunter" in path.read_bytes() for path in user.home.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("command", "keywords", "code", "words"),
    [
        (["absent"], {}, "mcp-command-missing", "not found: absent"),
        (["npx -y pond"], {}, "mcp-command-missing", "one word"),
        (["npx"], {"cwd": "absent"}, "mcp-command-missing", "the folder"),
        (["npx", "bin/npx"], {}, "mcp-command-missing", "only if DSH starts in this folder"),
        (["npx"], {"env": {"KEY": "<YOUR_TOKEN>"}}, "mcp-placeholder", "'env.KEY'"),
        (["npx", "--key=your-api-key"], {}, "mcp-placeholder", "'args.0'"),
    ],
)
def test_what_this_machine_lacks_is_a_warning(user, command, keywords, code, words):
    plan = user.add("a", command, **keywords)
    assert plan.changed and codes(plan) == [code] and words in plan.findings[0].message


def test_a_relative_command_works_from_any_folder(user):
    assert codes(user.add("a", ["./bin/npx"])) == [] and user.config("a")["command"] == str(user.folder / "bin/npx")
    user.do(mcp.import_servers, b'{"b": {"command": "./bin/npx"}}')
    assert user.config("b")["command"] == str(user.folder / "bin/npx")


@pytest.mark.parametrize(
    ("name", "command", "keywords", "words"),
    [
        ("my server", ["npx"], {}, "not a valid server name"),
        ("a" * 33, ["npx"], {}, "not a valid server name"),
        ("a", [], {}, "no command and no URL"),
        ("a", ["npx"], {"url": URL}, "both"),
        ("a", [], {"url": "me:hunter2@pond.example"}, "URL of server 'a' is not valid"),
        ("a", [], {"url": URL, "env": {"A": "b"}}, "only for a command"),
        ("a", ["npx"], {"headers": {"A": "b"}}, "only for a URL"),
        ("a", [], {"url": URL, "headers": {"A": "hunter2\n"}}, "cannot be sent"),
        ("a", ["npx"], {"env": {"sk-hunter2": None}}, "not the name of a variable"),
    ],
)
def test_a_server_that_dsh_cannot_use_is_refused(user, name, command, keywords, words):
    found = user.refused(mcp.add_server, name, command, **keywords)
    assert found.code == "mcp-invalid" and words in found.message and "hunter" not in found.message


def test_a_name_that_a_row_has_too_is_pointed_out(user):
    (note,) = user.add("timer", ["npx"]).findings
    assert note.code == "mcp-note" and "'mcp-timer'" in note.hint
    (warning,) = user.add("timer", ["npx"], env={"A.B": "<YOUR_KEY>"}, force=True).findings
    assert "config set mcp-timer " in warning.hint and '"A.B"' in warning.message


def test_a_name_that_is_also_the_row_id_of_another_server_removes_one_server(user):
    user.add("notes", ["npx"])
    user.add("mcp-notes", ["npx"])
    assert [server["name"] for server in user.do(mcp.remove_servers, ["mcp-notes"]).servers] == ["mcp-notes"]
    assert user.states() == {"notes": True}


@pytest.mark.parametrize("is_off", [False, True])
def test_config_set_can_rename_the_server_that_it_names(user, is_off):
    user.patch.write_text(row("a", head=f"id: a-row, disabled: {is_off}, "), encoding="utf-8")
    user.do(config.set_keys, "a", [("serverName", "b"), ("cwd", "/pond")])
    assert user.states() == {"b": not is_off}


@pytest.fixture
def crowd(user):
    """Servers from every place that can hold one."""
    mine = "# Mine.\n" + row("hand", "command: npx, args: [--api-key, hunter2222]") + row("nameless", head="")
    mine += "- insert: [{id: p, name: '@deepseek-ai/dsh-agent-preset', config: {id: p, plugins: "
    mine += row("inner").removeprefix("- insert: ").strip() + "}}]\n"
    write_profile(user.home, {"kit": bundle("kit", patch=row("packed") + row("second"))}, mine)
    manifest = {"dependencies": {"kit": "1.0.0"}, "dsh": {"profile": {"bundles": [*WEB, "kit"]}}}
    write(user.home, {"cordis.patch.yml": row("shared"), "profiles/web/package.json": json.dumps(manifest)})
    return user


def test_the_list_has_every_server_and_no_secret(crowd):
    found = {each["name"]: (each["source"], each["target"]) for each in crowd.do(listing.list_servers)}
    assert found == {
        **dict.fromkeys(["packed", "second"], ("kit", "npx")),
        "hand": ("profile", "npx --api-key ***"),
        "nameless": ("profile", "npx"),
        "shared": ("home", "npx"),
        "inner": ("preset p", "npx"),
    }
    crowd.do(plugins.disable, ["kit"])
    assert crowd.states()["packed"] is False
    crowd.do(plugins.enable, ["packed"])
    assert crowd.states()["packed"] is True


@pytest.mark.parametrize("name", ["hand", "nameless", "packed", "shared"])
def test_enable_disable_and_config_take_a_servers_name(crowd, name):
    crowd.do(plugins.disable, [name])
    assert [each for each, is_on in crowd.states().items() if not is_on] == [name]
    crowd.do(plugins.enable, [name])
    assert all(crowd.states().values())
    crowd.do(config.set_keys, name, [("cwd", "/pond")])
    assert crowd.config(name).items() >= {"serverName": name, "cwd": "/pond"}.items()
    assert f"'{name}'" in crowd.refused(plugins.disable, [name + "x"]).hint


def test_remove_takes_the_users_own_servers_with_their_overrides(crowd):
    crowd.patch.write_text(
        crowd.patch.read_text(encoding="utf-8") + "- {id: hand-row, disabled: true}\n", encoding="utf-8"
    )
    before = crowd.patch.read_text(encoding="utf-8")
    for name, owner in [("packed", "kit"), ("inner", "preset 'p'")]:
        found = crowd.refused(mcp.remove_servers, ["hand", name])
        assert found.code == "mcp-from-bundle" and owner in found.message
    removed = crowd.do(mcp.remove_servers, ["hand", "nameless", "shared"])
    assert [each["name"] for each in removed.servers] == ["hand", "nameless", "shared"]
    assert list(crowd.states()) == ["packed", "second", "inner"] and "hand" not in crowd.patch.read_text(
        encoding="utf-8"
    )
    assert not crowd.do(mcp.remove_servers, ["hand"]).outcome.plan.changed
    crowd.do(history.undo)
    assert crowd.patch.read_text(encoding="utf-8") == before and "shared" in crowd.states()


def test_a_test_needs_a_known_server_and_a_host(crowd):
    assert "'hand'" in crowd.refused(mcp.test_server, "hnd").hint
    assert "no DSH was found" in crowd.refused(mcp.test_server, "hand").message


ONE = '"a": {"command": "npx", "args": ["//笔记", "/* b */", ",]", 80]}'


@pytest.mark.parametrize(
    "text",
    [
        f'{{"mcpServers": {{{ONE}}}}}',
        f'\ufeff{{ // VS Code\r\n"inputs": [], /* none */\r\n"servers": {{{ONE},}},\r\n}}\r\n',
        f'{{"editor.fontSize": 12, "mcp": {{"servers": {{{ONE}}}}}}}',
        f'```json\n"mcpServers": {{{ONE}}}\n```\n',
        f"{ONE},",
        f"{{{ONE}}}".encode("utf-16"),
    ],
)
def test_the_json_of_every_client_gives_the_same_server(text):
    assert read(text) == ({"a": {"command": "npx", "args": ["//笔记", "/* b */", ",]", "80"]}}, [])


def test_import_names_each_server_and_field_that_dsh_cannot_express():
    servers = {
        "old": {"type": "sse", "url": URL},
        "editor": {"command": "${config:python}"},
        "odd": {"command": "npx", "args": "hunter2"},
        "a": {"command": "npx -y a", "envFile": ".env", "timeout": 5, "autoApprove": ["x"], "alwaysAllow": []},
        "io.pond/b c": {"serverUrl": URL, "env": {"A": "hunter2"}, "oauth": {"secret": "hunter2"}},
    }
    found, findings = read("{'servers': {\n".replace("'", '"') + json.dumps(servers)[1:].replace('}, "', '},\n"') + "}")
    assert found == {"a": {"command": "npx", "args": ["-y", "a"]}, "b-c": {"url": URL}}
    warnings = [each for each in findings if each.code == "mcp-not-imported"]
    named = ["'sse'", "${config:python}", "'args'", "'envFile'", "'timeout'", "'autoApprove'", "'env'", "'oauth'"]
    assert all(word in each.message for word, each in zip(named, warnings, strict=True))
    assert [each.at.line for each in warnings[:4]] == [2, 3, 4, 5] and "hunter" not in str(findings)


def shown(servers):
    return map_leaves(servers, mcp_server.shown)


def test_import_reads_the_current_project_of_claude_code_and_names_the_others():
    def project(name):
        return {"mcpServers": {name: {"command": f"{name}-local"}}}

    user_servers = {"a": {"command": "a-user"}, "b": {"command": "b-user"}}
    projects = {"/project": project("a"), "/other": project("c"), "/empty": {"mcpServers": {}}}
    servers, (warning,) = read({"mcpServers": user_servers, "projects": projects})
    assert servers == {"a": {"command": "a-local"}, "b": {"command": "b-user"}}
    assert warning.code == "mcp-not-imported" and "/other are left out: c" in warning.message


CODEX = """model = "笔记"
[mcp_servers.near]
command = "npx"
env = { A = "1" }
env_vars = ["B"]
tool_timeout_sec = 1.5
[mcp_servers.far]
url = "https://pond.example/mcp"
bearer_token_env_var = "TOKEN"
http_headers = { X-A = "1" }
env_http_headers = { X-B = "B" }
enabled_tools = ["feed"]
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_import_reads_the_toml_of_codex(encoding):
    servers, (warning,) = read(CODEX.replace("\n", "\r\n").encode(encoding))
    assert shown(servers) == {
        "near": {"command": "npx", "env": {"A": "1", "B": "${env:B}"}, "toolCallTimeoutMs": "1500"},
        "far": {"url": URL, "headers": {"X-A": "1", "X-B": "${env:B}", "Authorization": "Bearer ${env:TOKEN}"}},
    }
    assert "'enabled_tools'" in warning.message and warning.at.line == 7
    with pytest.raises(Refusal, match="line 13"):
        read(CODEX + "oops\n")


@pytest.mark.parametrize(
    "settings",
    [
        {"mcp": {"a": {"type": "local", "command": ["npx", "a"], "environment": {"K": "{env:K}"}, "enabled": True}}},
        {"context_servers": {"a": {"source": "custom", "command": "npx", "args": ["a"], "env": {"K": "${K}"}}}},
        {"context_servers": {"a": {"command": {"path": "npx", "args": ["a"], "env": {"K": "$K"}}}}},
        {"mcp": {"allowed": ["a"]}, "mcpServers": {"a": {"command": "npx", "args": ["a"], "env": {"K": "$K"}}}},
    ],
    ids=["opencode", "zed", "older zed", "gemini"],
)
def test_import_reads_the_settings_of_other_clients(settings):
    servers, findings = read(settings)
    assert shown(servers) == {"a": {"command": "npx", "args": ["a"], "env": {"K": "${env:K}"}}} and not findings


def test_a_dollar_in_a_password_or_a_script_stays_text():
    fields = {"command": "sh", "args": ["-c", "run $HOME"], "env": {"A": "pa$SWORD", "B": "$ecret"}}
    assert read({"a": fields}) == ({"a": fields}, [])


def test_an_argument_gets_a_variable_unless_the_servers_own_env_sets_it():
    env = {"KEY": "${KEY}", "OWN": "Bearer ${KEY}", "DIRS": "%ONE%;%TWO%"}
    server = shown(read({"a": {"command": "npx", "args": ["${KEY}", "Auth:${OWN}"], "env": env}})[0])["a"]
    assert server["args"] == ["${env:KEY}", "Auth:${OWN}"] and server["env"]["DIRS"] == "${env:ONE};${env:TWO}"


def test_a_huge_file_is_refused_at_the_limit(user):
    with (user.folder / "huge.json").open("wb") as file:
        file.truncate(2 << 30)
    assert "limit of 8 MiB" in user.refused(mcp.import_servers, Path("huge.json")).message
    assert "limit of 8 MiB" in user.refused(sync.sync, user.folder / "huge.json").message


@pytest.mark.skipif(os.name == "nt", reason="Windows has no named pipes among its files")
def test_a_pipe_named_env_is_not_waited_for(user):
    os.mkfifo(user.folder / ".env")
    assert codes(user.add("a", ["npx"], env={"A": None})) == ["mcp-variable-unset"]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
def test_a_file_becomes_private_when_it_gets_a_secret(user):
    user.patch.chmod(0o644)
    user.add("a", ["npx"], env={"PORT": "80", "TOKEN": None})
    assert user.patch.stat().st_mode & 0o777 == 0o644
    user.do(mcp.import_servers, b'{"b": {"command": "npx", "env": {"JWT": "hunter2"}}}')
    assert user.patch.stat().st_mode & 0o777 == 0o600


def test_many_servers_cost_no_more_parses_than_a_few(user, monkeypatch):
    parses = []
    parse = Document.__init__

    def counted(self, text, *arguments):
        parses.append(text.count("serverName") > 1)
        parse(self, text, *arguments)

    monkeypatch.setattr(Document, "__init__", counted)
    for command in ("first", "second"):
        servers = {f"s{number}": {"command": command, "disabled": False} for number in range(60)}
        user.do(mcp.import_servers, json.dumps(servers).encode(), force=True)
    assert sum(parses) < 20 and user.config("s59")["command"] == "second"
    parses.clear()
    user.do(mcp.remove_servers, list(servers))
    assert sum(parses) < 20 and user.states() == {}


@pytest.mark.parametrize("in_home", [False, True])
def test_switching_many_servers_costs_no_more_parses_than_a_few(user, monkeypatch, in_home):
    names = [f"s{number}" for number in range(60)]
    file = user.home / "cordis.patch.yml" if in_home else user.patch
    rows = [Server(name, {"command": "first"}).row(name) for name in names]
    text = yaml_render.dump([{"insert": [row]} for row in rows])
    text += "".join(f"- id: {name}\n  disabled: true\n" for name in names[::2])
    file.write_text(
        text.replace("- id: s30\n  disabled: true", "- id: s30\n  disabled: true  # too slow"), encoding="utf-8"
    )
    parses = []
    parse = Document.__init__

    def counted(self, text, *arguments):
        parses.append(text.count("serverName") > 1)
        parse(self, text, *arguments)

    monkeypatch.setattr(Document, "__init__", counted)
    for command, off in (("second", names[1::2]), ("third", names[::2])):
        servers = {name: {"command": command, "disabled": name in off} for name in names}
        parses.clear()
        user.do(mcp.import_servers, json.dumps(servers).encode(), force=True)
        assert sum(parses) < 20
        wanted = [Server(name, {"command": command}, name not in off).row(name) for name in names]
        assert Document(file.read_text(encoding="utf-8")).value == [{"insert": [row]} for row in wanted]
        assert "# too slow" in file.read_text(encoding="utf-8")


def test_no_hint_sends_a_variable_to_a_file_where_dsh_refuses_it(user):
    refused, allowed = user.add("a", ["npx"], env={"DEEPSEEK_BASE_URL": None, "OTHER": None}).findings
    assert str(user.home / ".env") in allowed.hint and str(user.home) not in refused.hint


def test_import_turns_the_placeholders_of_other_clients_into_variables():
    env = {"A": "${env:A}", "B": "${B:-b}", "C": "${input:api-key}", "D": "${workspaceFolderBasename}"}
    found, _findings = read({"a": {"command": "npx", "env": env}})
    wanted = [Js('process.env.A ?? ""'), Js('process.env.B || "b"'), Js('process.env.API_KEY ?? ""'), "project"]
    assert list(found["a"]["env"].values()) == wanted


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b'{\n"a": {"command": "C:\\Users"}}', "not valid JSON"),
        ('{"笔记": {}}'.encode("gbk"), "UTF-8"),
        (b"{}", "names no MCP servers"),
        (b'{"mcpServers": {"a": 1}}', "cannot use any"),
    ],
)
def test_a_file_with_no_usable_server_is_refused(user, data, words):
    found = user.refused(mcp.import_servers, data)
    assert found.code == "mcp-invalid" and words in found.message


def test_an_import_is_one_change_and_is_whole_or_not_at_all(user):
    def data(**servers):
        return json.dumps({"mcpServers": servers}).encode()

    first = data(a={"command": "npx"}, b={"url": URL, "disabled": True})
    user.do(mcp.import_servers, first)
    assert user.states() == {"a": True, "b": False} and not user.do(mcp.import_servers, first).outcome.plan.changed
    assert user.refused(mcp.import_servers, data(c={"url": URL}, a={"url": URL})).code == "mcp-exists"
    user.do(history.undo)
    assert user.states() == {}


@settings(max_examples=100)
@given(st.lists(st.sampled_from([*"`\\\"'${}\n 笔", "${env:A}", "${B}"])).map("".join))
def test_text_beside_a_variable_is_read_back_as_it_was(text):
    parts = mcp_server.split(mcp_server.joined([text, mcp_server.variable("V"), text]))
    assert parts == [text, "V", text]


def test_export_and_sync_carry_servers_with_secrets_as_variables(user, tmp_path):
    user.patch.write_text(
        row("hand", "command: npx, toolCallTimeoutMs: 5") + row("nameless", head=""), encoding="utf-8"
    )
    user.add("a", ["npx", "$${env:TEXT}"], env={"TOKEN": None, "API_KEY_PROD": "hunter2222", "X": "$${env:Y|start}"})
    user.add("b", url=URL + "?v=${env:V}", headers={"Authorization": "Bearer ${env:T}", "X-Token": "hunter3 ${env:T}"})
    user.do(plugins.disable, ["b"])
    text = user.do(sync.export)[0]
    value = Document(text).value
    jsonschema.validate(to_json(value), SCHEMA)
    assert "hunter" not in text and list(value["mcp"]) == ["hand", "a", "b"]
    assert value["mcp"]["hand"] == {"command": "npx", "config": {"toolCallTimeoutMs": 5}, "id": "hand-row"}
    assert value["mcp"]["b"]["headers"]["Authorization"] == "Bearer ${env:T|start}"

    other = User(tmp_path / "other")
    write(other.folder, {"dshpm.yml": text})
    assert other.refused(sync.sync, other.folder / "dshpm.yml").code == "env-missing"
    other.env |= {"MCP_A_API_KEY_PROD": "hunter2222", "MCP_B_X_TOKEN": "hunter3 "}
    other.sync(text)
    assert (
        Document(other.patch.read_text(encoding="utf-8")).value
        == Document(user.patch.read_text(encoding="utf-8")).value
    )
    assert not other.sync(text, prune=True).changed and other.do(sync.export)[0] == text
    assert other.do(profiles.diff, "web", "dshpm.yml")[0] == []


def test_sync_replaces_a_server_of_the_same_name_and_prunes_the_rest(user):
    user.patch.write_text(row("a") + row("b"), encoding="utf-8")
    user.sync(f"mcp:\n  a: {{url: '{URL}'}}\n")
    assert [each["id"] for each in user.do(listing.list_servers)] == ["a-row", "b-row"] and user.config("a")[
        "url"
    ] == URL
    assert not user.sync(f"mcp:\n  a: {{url: '{URL}'}}\n").changed
    user.sync(f"mcp:\n  a: {{url: '{URL}'}}\n", prune=True)
    assert user.states() == {"a": True}


def test_a_released_file_still_has_its_variables_filled_in_by_sync(user):
    user.env["T"] = "filled"
    user.sync("version: 1\npatch:\n" + row("a", "command: npx, args: ['${env:T}', '${env:T|start}']"))
    assert user.config("a")["args"] == ["filled", "${env:T|start}"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("mcp:\n  a b: {command: npx}\n", "not a valid server name"),
        ("mcp:\n  a: {args: [x]}\n", "no command"),
        ("mcp:\n  a:\n", "a"),
        ("mcp:\n  a: {comand: npx}\n", "comand"),
        ("mcp:\n  a: {command: npx, config: {toolCallTimeoutMs: soon}}\n", "toolCallTimeoutMs"),
        ("patch:\n  - mcp: a\n", "no server 'a'"),
    ],
)
def test_a_mistake_under_mcp_is_reported_at_its_line(user, text, words):
    file = write(user.folder, {"dshpm.yml": text}) / "dshpm.yml"
    found = user.refused(sync.sync, file)
    assert words in found.message and (Path(found.at.file), found.at.line) == (file, 2)


def test_a_variables_name_can_tell_a_secret_with_any_of_its_words():
    hidden, shown = ["API_KEY_PROD", "NOTION_TOKEN_V2", "MAP_AK"], ["TOKEN_FILE", "TOKEN_URL", "TASK", "token_kind"]
    masked = secrets.mask(dict.fromkeys(hidden + shown, "zq8Lm2Xv9p"))
    assert [key for key, value in masked.items() if value == "***"] == hidden


def test_what_a_variable_gave_is_masked_in_the_whole_diff_under_any_key(user):
    user.env["GIVEN"] = "open-sesame"
    diff = user.sync("mcp:\n  notes: {command: npx, args: [a, '${env:GIVEN}']}\n").diff()
    assert (
        "+          - ***\n" in diff
        and "sesame" not in diff
        and "open-sesame" in user.patch.read_text(encoding="utf-8")
    )


def test_a_change_to_a_server_of_the_home_names_the_other_profiles_that_it_reaches(user):
    write(user.home, {"cordis.patch.yml": row("shared")})
    assert codes(user.do(plugins.disable, ["shared"]).plan) == []
    write(user.home, {"profiles/work/package.json": "{}"})
    (note,) = user.do(mcp.remove_servers, ["shared"]).outcome.plan.findings
    assert note.code == "shared-file" and note.message.endswith(": work")
