import json

import pytest
from support.plugins import bundle, write
from support.profiles import write_profile

from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.operations import profiles
from dsh_pm.operations.session import Options, Session

SERVER = "{{id: {id}, name: '@deepseek-ai/dsh-mcp-client', config: {{serverName: {name}, transport: {rest}}}}}"
FILES = "stdio, command: npx, args: [files, --token, {token}]"
SETUP = """version: 1
plugins:
  - source: ./otter
    config: {apiKey: "${env:KEY}", size: 2}
mcp:
  files: {command: npx, args: [files, --token, first-secret]}
"""


@pytest.fixture
def diff(tmp_path):
    def profile(name, patch, **packages):
        folder = write_profile(tmp_path / name, packages, patch) / "profiles/web"
        folder.rename(write(tmp_path / "home/profiles", {}) / name)

    def files(row, token):
        return SERVER.format(id=row, name="files", rest=FILES.format(token=token))

    otter, docs = bundle("otter", config="{size: 1}"), "streamable-http, url: 'https://me:third-secret@docs.test/mcp'"
    first = f"- insert: [{files('mcp-files', 'first-secret')}]\n- {{id: otter, config: {{size: 2, apiKey: a-secret}}}}"
    profile("web", first, otter=otter)
    rows = f"{files('other-id', 'second-secret')}, {SERVER.format(id='d', name='docs', rest=docs)}"
    second = f"- insert: [{rows}]\n- {{id: otter, config: {{apiKey: b-secret, size: 2, nothing: null}}}}"
    profile("work", second, otter=bundle("otter", "2.0.0"), heron=bundle("heron"))
    write(tmp_path / "otter", otter)

    def run(a, b, **env):
        env = {"DSHPM_CACHE_DIR": str(tmp_path / "cache"), **env}
        with Session(Options(env=env, cwd=tmp_path, home=str(tmp_path / "home"), dsh_version="0.2.1-rc.2")) as session:
            found, findings = profiles.diff(session, a, b)
        assert "secret" not in json.dumps(found).replace(tmp_path.as_posix(), "")
        shown = [(each["kind"], each["name"], each["key"], each.get("a", "-"), each.get("b", "-")) for each in found]
        return [each for each in shown if each[0] != "source"], [each.message for each in findings]

    return run


def test_two_profiles_differ_by_key_with_secrets_masked(diff):
    assert diff("web", "web") == ([], [])
    assert diff("web", "work")[0] == [
        ("version", "otter", None, "1.0.0", "2.0.0"),
        ("plugin", "heron", None, "-", "1.0.0 (enabled)"),
        ("mcp", "files", "args.2", "***", "***"),
        ("mcp", "docs", None, "-", "https://***@docs.test/mcp"),
        ("config", "otter", "apiKey", "***", "***"),
        ("config", "otter", "nothing", "-", None),
    ]
    with pytest.raises(Refusal, match="no profile and no set-up file 'wrok'"):
        diff("web", "wrok")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_either_side_may_be_a_set_up_file(diff, tmp_path, encoding):
    write(tmp_path, {"a.yml": SETUP.replace("\n", "\r\n").encode(encoding)})
    assert diff("web", "a.yml", KEY="a-secret") == diff("a.yml", "web", KEY="a-secret") == ([], [])
    assert diff("a.yml", "web", KEY="c-secret")[0] == [("config", "otter", "apiKey", "***", "***")]


def test_a_variable_that_is_not_set_is_named_and_not_compared(diff, tmp_path):
    write(tmp_path, {"a.yml": SETUP, "b.yml": SETUP + "  docs: {url: '${env:DOCS}'}\n"})
    found, (note,) = diff("web", "a.yml")
    assert not found and note.endswith("not set: KEY")
    assert diff("a.yml", "b.yml")[0] == [("mcp", "docs", None, "-", "${env:DOCS}")]


def test_a_servers_variable_is_masked_although_its_row_has_no_transport(diff, tmp_path):
    row = "{name: '@deepseek-ai/dsh-mcp-client', config: {serverName: files, env: {DOOR: x9k2Lp77q}}}"
    write(tmp_path, {"home/profiles/web/cordis.patch.yml": f"- insert: [{row}]\n"})
    assert ("mcp", "files", "env.DOOR", "***", "-") in diff("web", "work")[0]
