"""Reading pnpm's errors and settings, and finding programs."""

import pytest

from dsh_pm.pnpm.failure import Failure
from dsh_pm.pnpm.settings import Settings
from dsh_pm.profile.files import parse_yaml
from dsh_pm.profile.layout import WORKSPACE, WORKSPACE_FIELDS

COMMIT = "a" * 40


@pytest.mark.parametrize(
    ("output", "code"),
    [
        ("[ERR_PNPM_FETCH_404] GET https://registry.test/connect: Not Found - 404", "not-found"),
        ("[ERR_PNPM_FETCH_401] GET https://registry.test/a: Unauthorized - 401", "registry-refused"),
        ("[ERR_PNPM_NO_MATURE_MATCHING_VERSION] Version 1.0.0 of a is too new", "too-new"),
        ("[ERR_PNPM_UNSUPPORTED_ENGINE] Unsupported environment for connect-timeout", "pnpm-failed"),
        ("[ERR_PNPM_INVALID_PACKAGE] cannot read /home/EPERM/a", "pnpm-failed"),
        ("[ENOSPC] ENOSPC: no space left on device, write", "disk-full"),
        ("Error:   × installing dependencies\n  ╰─▶ Permission denied (os error 13)", "files-in-use"),
        ("Error:   × installing dependencies\n  ╰─▶ Access is denied. (os error 5)", "files-in-use"),
        (
            "Error:   × installing dependencies\n  ╰─▶ 另一个程序正在使用此文件，进程无法访问。 (os error 32)",
            "files-in-use",
        ),
        ("Error:   × installing dependencies\n  ╰─▶ 磁盘空间不足。 (os error 112)", "disk-full"),
        ("Error:   × installing dependencies\n  ╰─▶ Input/output error (os error 5)", "pnpm-failed"),
        ("Error: ERR_PNPM_RESOLVING_NPM_RESOLVER_NETWORK_ERROR\n  × installing dependencies", "network"),
    ],
)
def test_the_cause_comes_from_the_error_code(output, code):
    assert Failure(output).refusal("pnpm failed").findings[0].code == code


def test_an_error_in_json_is_shown_as_one_line():
    failure = Failure('{\n  "error": {\n    "code": "ERR_PNPM_FETCH_404",\n    "message": "GET a: Not Found"\n  }\n}')
    assert (failure.cause.code, failure.summary) == ("not-found", "ERR_PNPM_FETCH_404 GET a: Not Found")


@pytest.mark.parametrize(
    ("rules", "reference", "allowed"),
    [
        ({"a": True}, "1.0.0", True),
        ({"a@2.0.0": True, "ab": True}, "1.0.0", None),
        ({"a": "set this to true or false"}, "1.0.0", None),
        ({"a": True}, "file:a.tgz", None),
        ({"a": False, "a@file:a.tgz": True}, "file:a.tgz", False),
        ({"a@git+ssh://git@host.test/a.git": True}, f"git+ssh://git@host.test/a.git#{COMMIT}", True),
        ({"a@git+https://github.com/o/a.git": True}, f"https://codeload.github.com/o/a/tar.gz/{COMMIT}", True),
    ],
)
def test_allow_builds_is_read_as_pnpm_reads_it(rules, reference, allowed):
    assert Settings({"allowBuilds": rules}).allows_build("a", reference) is allowed


def test_only_the_packages_own_entries_are_found():
    overrides = dict.fromkeys(["@s/a", "@s/a@>1", "@s/a@1>b", "b>@s/a", "@s/ab", "b@>1"], "1")
    found = [path[-1] for path in Settings({"overrides": overrides}).entries_for("@s/a")]
    assert found == ["@s/a", "@s/a@>1", "@s/a@1>b", "b>@s/a"]


def test_the_stock_settings_are_those_of_the_stock_file():
    assert parse_yaml(WORKSPACE).value == WORKSPACE_FIELDS
