"""The tables that ship, and what is said of versions between them."""

import re

import pytest
from support.world import MID, NEW, OLD

from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.host import find, releases
from dsh_pm.host.model import Host

DSH = "@deepseek-ai/dsh"


def test_surfaces_differ_as_the_releases_do():
    old, mid, new = (Host(version).surface for version in (OLD, MID, NEW))
    assert [each.resolves("undici") for each in (old, mid, new)] == [False, True, True]
    assert [each.resolves(f"{DSH}-host-apiproxy") for each in (old, mid, new)] == [True, False, False]
    assert ["installSettingsSection" in each.export_names(f"{DSH}-settings") for each in (old, mid)] == [True, False]
    assert ["zod" in each.page_seeds for each in (old, mid, new)] == [False, False, True]
    assert f"{DSH}-client-runtime" in old.page_packages - new.page_packages
    assert releases.last_version_with(lambda each: each.resolves(f"{DSH}-host-apiproxy")) == OLD
    assert releases.last_version_with(lambda each: each.resolves("left-pad")) is None


@pytest.mark.parametrize("version", [OLD, MID, NEW])
def test_a_table_answers_or_says_that_it_cannot(version):
    surface = Host(version).surface
    assert surface.resolves(f"{DSH}-web-app/startup") and surface.resolves(f"{DSH}-web-app/nope") is False
    assert surface.export_names(f"{DSH}-web-app/nope") is None
    assert "default" in surface.export_names("ws")
    assert surface.providers("tools") == (f"{DSH}-tools",) and surface.providers("nope") == ()
    assert "tools" in surface.awaited_by(f"{DSH}-agent-loop") and surface.awaited_by("otter") is None
    assert surface.provided_by(f"{DSH}-headless/startup") == {"headlessStartup"}
    assert "directoryPicker" in surface.provided_by(f"{DSH}-host-directory-picker-auto")
    assert "loader" in surface.launcher_services
    assert "port" in surface.schemas[f"{DSH}-host-webserver"]["nodes"][0]["keys"]


def test_a_version_with_no_table_claims_little():
    surface = Host("0.1.3").surface
    assert surface.has_package(f"{DSH}-tools") and surface.has_package("left-pad") is False
    assert surface.has_package(f"{DSH}-nope") is None and surface.has_package("undici") is not False
    assert surface.export_names(f"{DSH}-tools") is None and surface.providers("tools") is None
    assert surface.resolves(f"{DSH}-tools") and surface.resolves(f"{DSH}-tools/nope") is None


@pytest.mark.parametrize("version", releases.shipped_versions())
def test_dates_agree_with_what_was_measured(version):
    measured = releases.shipped(version).summary["abilities"]
    assert len(measured) >= 10 and releases.abilities(version, measured) == releases.abilities(version, {})


@pytest.mark.parametrize(
    ("version", "like", "dies", "reads_engines"),
    [
        ("0.0.9", OLD, True, False),
        ("0.1.5-rc.2", MID, True, False),
        ("0.1.6", MID, False, False),
        ("0.2.0", NEW, False, False),
        ("3.0.0", NEW, False, True),
        (None, NEW, False, True),
    ],
)
def test_other_versions_are_dated(version, like, dies, reads_engines):
    host = Host(version)
    assert (host.known.version, host.is_recorded) == (like, False)
    assert (host.abilities.dies_on_faulty_row, host.abilities.reads_engines) == (dies, reads_engines)


def test_tables_hold_no_path_of_a_machine_and_no_long_text():
    files = list(releases.SHIPPED.glob("*/*.json"))
    for file in files:
        text = file.read_text(encoding="utf-8")
        assert not re.search(r'"(file:|/(tmp|home|root|Users|snapshot|work)\b|[A-Z]:\\\\)|"texts"', text), file
        assert not re.search(r'"default":"[^"]{81}', text), file
    assert len(files) >= 24


def test_a_version_is_taken_as_npm_or_pypi_writes_it():
    spellings = {"0.2.1rc2": NEW, "v0.2.1-rc.2": NEW, "0.2.1a3": "0.2.1-alpha.3", "0.2": "0.2.0"}
    spellings |= dict.fromkeys(["0.2.1c2", "0.2.1-rc2", "0.2.1.pre2", "V0.2.1_RC_02", "0.2.1rc2.post1+x"], NEW)
    assert {text: find.npm_version(text) for text in spellings} == spellings
    with pytest.raises(Refusal) as refusal:
        find.npm_version("../newest")
    assert refusal.value.findings[0].code == "bad-version"
