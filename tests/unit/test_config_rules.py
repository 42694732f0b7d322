"""Config, settings and credentials, judged by the recorded tables."""

import os

import pytest
from support.plugins import bundle
from support.profiles import open_profile, write_profile

from dsh_pm.changes import actions, config, plan
from dsh_pm.checks import rules
from dsh_pm.checks.config import home_files, rows
from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.formats.values import Js
from dsh_pm.host.model import Host
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile
from dsh_pm.system import cache

OLD, MID, NEW = "0.1.0-rc.8", "0.1.5-rc.1", "0.2.1-rc.2"
SECRET = "hunter2"


@pytest.fixture
def home(tmp_path):
    def opened(version, patch="[]\n", **files):
        layout = Layout(tmp_path, "web")
        for name, text in files.items():
            path = tmp_path / {"settings": "settings.yaml", "credentials": ".credentials.yaml"}[name]
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
            path.chmod(0o600)
        return Profile.open(layout, Host(version)).write(layout.patch, patch.encode())

    return opened


def found(profile, code):
    return [each for each in rules.check(profile) if each.code == code]


def mcp(config, row="m1", more=""):
    return f"- insert:\n  - id: {row}\n    name: '@deepseek-ai/dsh-mcp-client'\n    config: {config}\n{more}"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("{serverName: a, transport: stdio}", "command must be a string, and is not set"),
        ("{serverName: a, transport: streamable-http}", "url must be a string, and is not set"),
        ("{serverName: a, transport: sse, url: x}", 'transport must be "stdio" or "streamable-http", but is "sse"'),
        ("{serverName: a b, command: x}", "serverName must be a string (matching /^[A-Za-z0-9_-]{1,32}$/)"),
        ("{serverName: a, command: x, args: [-p, 80]}", "args.1 must be a string, but is 80"),
        ("{serverName: a, command: x, args: [--password, 8642]}", "args.1 must be a string, but is a value of"),
        ("{serverName: a, command: x, env: {PIN: 8642}}", "env.PIN must be a string, but is a value of another type"),
        ("{serverName: a, command: x, reconnect: {enabled: no}}", 'must be true or false, but is "no"'),
        ("[a]", "its config must be a mapping, but is a list"),
    ],
)
def test_a_rejected_value_is_named_with_what_was_expected(home, text, said):
    for version, severity in ((OLD, "error"), (MID, "error"), (NEW, "warning")):
        (finding,) = found(home(version, mcp(text)), "invalid-config")
        assert said in finding.message and "8642" not in finding.message
        assert (finding.severity, finding.at.line) == (severity, 4)


@pytest.mark.parametrize("text", ["!!js mine()", "{serverName: !!js 'a()', command: !!js 'b()', args: [!!js '1']}"])
def test_an_expression_may_be_anything(home, text):
    assert not found(home(OLD, mcp(text)), "invalid-config")


def test_setting_an_expression_says_that_it_is_unchecked(home):
    edited = config.set_key(home(OLD, mcp("{serverName: a, command: x}")), "m1", ("cwd",), Js("7"))
    assert [note.code for note in edited.notes] == ["unknown"]


def test_a_row_that_dsh_requires_is_an_error_on_every_host(home):
    assert found(home(NEW, "- {id: webserver, config: {port: 1}}\n"), "invalid-config")[0].is_error


def test_a_change_may_keep_a_wrong_value_and_may_not_add_one(home):
    before = home(NEW, mcp("{serverName: a, command: x, cwd: 1}") + mcp("{serverName: b, command: x}", "m2"))
    assert plan.make(before, config.set_key(before, "m1", ("command",), "y")).changed
    for row, key, value, code in [("m1", "cwd", 2, "invalid-config"), ("m2", "serverName", "a", "mcp-name-clash")]:
        with pytest.raises(Refusal) as refusal:
            plan.make(before, config.set_key(before, row, (key,), value))
        assert [(each.code, each.is_error) for each in refusal.value.findings] == [(code, True)]


def test_a_row_that_is_off_is_not_reported_and_still_takes_no_wrong_value(home):
    profile = home(OLD, mcp("{serverName: a}", more="    disabled: true\n"))
    assert not found(profile, "invalid-config")
    assert config.set_key(profile, "m1", ("cwd",), "x") is not profile
    with pytest.raises(Refusal, match="cwd must be a string"):
        config.set_key(profile, "m1", ("cwd",), 1)


def test_an_unknown_key_gets_the_nearest_name(home):
    profile = home(NEW, mcp("{serverName: a, command: x, CWD: y, env: {ANY: z}, reconnect: {enable: true}}"))
    assert [each.hint.partition("?")[0] for each in found(profile, "unknown-key")] == [
        "Did you mean 'cwd'",
        "Did you mean 'enabled'",
    ]


@pytest.mark.parametrize("text", [f"a: [{SECRET}\n", f"- {SECRET}\n", f"a: *{SECRET}\n", "a: 1\n".encode("utf-16")])
def test_broken_settings_stop_only_the_hosts_that_read_them(home, text):
    (finding,) = found(home(MID, settings=text), "settings-invalid")
    assert finding.is_error and finding.at.line and SECRET not in finding.message
    assert not found(home(NEW, settings=text), "settings-invalid")


@pytest.mark.parametrize("text", ["", "# none\n", "\ufeffmine:\r\n    名: 值\r\n", "a: !tag x\n"])
def test_settings_that_dsh_reads_pass(home, text):
    assert not found(home(OLD, settings=text), "settings-invalid")


def test_a_setting_that_masks_a_row_or_does_not_fit_is_a_warning(home):
    patch = "- {id: llm-deepseek, config: {baseURL: mine, maxTokens: 5}}\n"
    (masked,) = found(home(OLD, patch, settings=f"llm-deepseek:\n  maxTokens: 5\n  baseURL: {SECRET}\n"), "masked")
    assert "llm-deepseek.baseURL" in masked.message and masked.see.line == 3 and SECRET not in masked.message
    (wrong,) = found(home(OLD, settings=f"llm-deepseek: {{maxTokens: {SECRET}}}\n"), "settings-invalid")
    assert wrong.severity == "warning" and "maxTokens must be" in wrong.message and SECRET not in wrong.message


# The hosts that refused each file, when their own credentials plugin was started on it.
@pytest.mark.parametrize(
    ("text", "refusing"),
    [
        ("", ()),
        ("A_KEY: {}\n", ()),
        ("A: !!js {}\n", ()),
        ("---\nA_KEY: {}\n", (MID, NEW)),
        ("\ufeffA: {}\r\n", (MID, NEW)),
        ("version: 1\nrefs:\n  A: {}\n", (OLD,)),
        ("version: 1\nrecords:\n  a/b:\n    kind: grant\n    payload: {}\n", (OLD,)),
        ("version: 1\nA: {}\n", (OLD, MID)),
        ("version: 2\nrefs:\n", (OLD, MID, NEW)),
        ("version: 1\nrefs:\n  A: ''\n", (OLD, MID, NEW)),
        ("version: 1\nrecords:\n  a/b:\n    kind: {}\n", (OLD, MID, NEW)),
        ("A: 12\n", (OLD, MID, NEW)),
        ("a-{}: c\n", (OLD, MID, NEW)),
        ("A: {}\nA: c\n", (OLD, MID, NEW)),
        ("A: {}\n---\nB: c\n", (OLD, MID, NEW)),
    ],
)
def test_credentials_are_read_as_each_host_reads_them(home, text, refusing):
    for version in (OLD, MID, NEW):
        faults = found(home(version, credentials=text.format(SECRET)), "credentials-invalid")
        assert [fault.is_error for fault in faults] == ([True] if version in refusing else []), version
        assert SECRET not in repr(faults)


@pytest.mark.skipif(os.name == "nt", reason="DSH checks the mode only on POSIX")
def test_credentials_that_others_can_read_are_an_error(home, tmp_path):
    profile = home(NEW, credentials="A: b\n")
    (tmp_path / ".credentials.yaml").chmod(0o644)
    assert "chmod 600" in found(profile, "credentials-invalid")[0].hint


def test_a_plugin_that_no_row_loads_has_no_config(home):
    profile = home(NEW)
    profile = profile.with_manifest(profile.manifest.depend("dsh-idle", "1.0.0"))
    with pytest.raises(Refusal) as refusal:
        config.find(profile, "dsh-idle")
    assert refusal.value.findings[0].code == "no-row"


def env_faults(tmp_path, version, folder):
    profile = Profile.open(Layout(tmp_path / "home", "web"), Host(version))
    findings = [*rules.check(profile), *home_files.current_folder(profile)]
    assert not any("s3cret" in finding.message + finding.hint for finding in findings)
    return [(str(each.severity), each.subject, each.at.line) for each in findings if each.at.file == folder / ".env"]


@pytest.mark.parametrize(
    ("version", "where", "refused"),
    [
        ("0.1.0-rc.8", "home", ["https_proxy", "XDG_DATA_HOME"]),
        ("0.2.1-rc.2", "home", ["XDG_DATA_HOME"]),
        ("0.2.1-rc.2", "项目", ["https_proxy", "XDG_DATA_HOME"]),
    ],
)
def test_a_variable_that_dsh_refuses_in_an_env_file_is_named_by_its_line(
    tmp_path, monkeypatch, version, where, refused
):
    folder = tmp_path / where
    folder.mkdir()
    monkeypatch.chdir(folder)
    (folder / ".env").write_bytes("# 我的\r\nhttps_proxy=s3cret\r\nKEY=1\r\nexport XDG_DATA_HOME=s3cret".encode("gbk"))
    lines = {"https_proxy": 2, "XDG_DATA_HOME": 4}
    assert env_faults(tmp_path, version, folder) == [("error", name, lines[name]) for name in refused]


@pytest.mark.parametrize(
    ("text", "encoding", "said"),
    [
        ("A=1\r\nB=2\r\n", "utf-16", ["every variable"]),
        ("export A=1\r\nB=2\r\n", "utf-8-sig", ["the first variable"]),
        ("# mine\r\nA=1\r\n", "utf-8-sig", []),
        ("\r\nA=1\r\n", "utf-8-sig", []),
        ("", "utf-16", []),
        ("A=1\r\n", "utf-8", []),
    ],
)
def test_an_encoding_that_hides_variables_from_dsh_is_named(home, tmp_path, text, encoding, said):
    (tmp_path / ".env").write_bytes(text.encode(encoding))
    findings = home_files.ignored_variables(home(NEW), tmp_path)
    assert [finding.message.split(" in this")[0] for finding in findings] == [f"DSH ignores {what}" for what in said]


def test_a_profile_that_lost_its_manifest_is_not_called_new(tmp_path):
    def first_line():
        profile = open_profile(tmp_path)
        return next(actions.describe(profile, profile, [])).detail

    assert first_line().startswith("new profile")
    write_profile(tmp_path, {})
    Layout(tmp_path, "web").manifest.unlink()
    assert first_line().startswith("the missing package.json")


def test_a_virtual_environment_called_env_is_no_fault(tmp_path, monkeypatch):
    (tmp_path / ".env").mkdir()
    monkeypatch.chdir(tmp_path)
    assert env_faults(tmp_path, "0.2.1-rc.2", tmp_path) == []


def test_a_profile_that_was_checked_is_judged_again_once_a_schema_is_known(tmp_path):
    plugin = bundle("otter", description=str(tmp_path))
    profile = open_profile(write_profile(tmp_path, {"otter": plugin}, "- id: otter\n  config: {a: text}\n"))
    assert rules.blocking(profile) == []

    (module,) = rows._rows_to_check(profile).values()
    schema = {"nodes": [{"type": "object", "keys": {"a": 1}}, {"type": "number"}]}
    cache.save("schemas", module.key, {"another host": {"schema": schema}})
    assert [finding.code for finding in rules.blocking(profile)] == ["invalid-config"]


def test_rows_that_load_one_module_share_its_schema(tmp_path):
    row = "- insert: [{{id: {0}, name: '@deepseek-ai/dsh-mcp-client', config: {{serverName: {0}}}}}]\n"
    profile = open_profile(write_profile(tmp_path, {}, row.format("a") + row.format("b")))
    first, second = [schema for configured, schema in rows.gather_schemas(profile) if configured.label in ("a", "b")]
    assert first is second and first.type != "unknown"
