"""The options and arguments that commands share, the values that they take, and what Tab offers for them."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import wraps
from typing import Annotated, NamedTuple, ParamSpec

from typer import Argument, Context, Option

from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.finding import Diagnostic, Refusal
from dsh_pm.formats.values import TextError, Value
from dsh_pm.host import find
from dsh_pm.host.model import Host
from dsh_pm.language import _
from dsh_pm.profile.layout import Layout, dsh_home, implied_name, profile_names
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import plugins, server_name, server_rows
from dsh_pm.profile.presets import presets

P = ParamSpec("P")

SETTING = r"""(?s)(?P<key>(?:"[^"]*"|'[^']*'|[^="'])*)=(?P<value>.*)"""
"""KEY=VALUE. The key ends at the first = that is not in quotes."""
_UNCLOSED_PATH = r"""(?:[A-Za-z]:|\\)(?:\\[^"]*)?"(?: [^"]*)?"""
r"""What Windows makes of `"D:\my notes\" --dry-run`: one word, which has the quote and the options after it."""


class UsageError(Exception):
    """A mistake in the command line. Its message must not repeat a word that may be a secret."""

    def __init__(self, cause: str, diagnostic: Diagnostic = general.USAGE, command: str = "") -> None:
        super().__init__(cause)
        self.diagnostic = diagnostic
        self.command = command


def _for_tab(names: Callable[P, Iterable[str]]) -> Callable[P, list[str]]:
    """Make a function offer its names to Tab. It may read a few files, but never start a program or use the network."""

    @wraps(names)
    def offer(*arguments: P.args, **keywords: P.kwargs) -> list[str]:
        try:
            # A shell would split or expand a name with other characters.
            return sorted({name for name in names(*arguments, **keywords) if re.fullmatch(r"[\w@./~-]+", name)})
        except (Refusal, OSError):
            return []

    return offer


def _layout(ctx: Context) -> Layout:
    name = ctx.params.get("profile") or implied_name(dsh_home(), os.environ)
    if name is None:
        raise Refusal
    return Layout(dsh_home(), name)


def _profile(ctx: Context) -> Profile:
    layout = _layout(ctx)
    executable = ctx.params.get("dsh") or os.environ.get("DSHPM_DSH")
    host = find.without_starting(executable, ctx.params.get("dsh_version"), layout.home)
    # For a suggestion, the keys of the nearest known version are good enough.
    return Profile.open(layout, replace(host, version=host.known.version))


@_for_tab
def complete_profiles() -> Iterable[str]:
    return profile_names(dsh_home())


@_for_tab
def complete_plugins(ctx: Context) -> Iterable[str]:
    return Profile(_layout(ctx), Host()).manifest.specs


@_for_tab
def complete_servers(ctx: Context) -> Iterable[str]:
    return map(server_name, server_rows(_profile(ctx)))


@_for_tab
def complete_presets() -> Iterable[str]:
    return os.listdir(Layout(dsh_home(), "web").presets)


@_for_tab
def complete_names(ctx: Context) -> Iterable[str]:
    """Offer the plugins, the servers and the presets."""
    profile = _profile(ctx)
    return [*profile.manifest.specs, *plugins(profile), *map(server_name, server_rows(profile)), *presets(profile)]


@_for_tab
def complete_rows(ctx: Context, incomplete: str) -> Iterable[str]:
    """Offer the plugins, and once a letter is typed the rows too, of which DSH has over a hundred."""
    from dsh_pm.checks.config.rows import all_rows

    if not incomplete:
        return complete_plugins(ctx)
    profile = _profile(ctx)
    return [*plugins(profile), *(configured.label for configured in all_rows(profile) if configured.row.id)]


@_for_tab
def complete_names_and_rows(ctx: Context, incomplete: str) -> Iterable[str]:
    return [*complete_names(ctx), *complete_rows(ctx, incomplete)]


@_for_tab
def complete_keys(ctx: Context) -> Iterable[str]:
    from dsh_pm.changes import config

    return config.known_names(_profile(ctx), ctx.params.get("name") or "")


class Flags(NamedTuple):
    """The shared options. A command names those that it takes, mostly by one of the sets below."""

    profile: Annotated[
        str | None,
        Option(
            "--profile",
            "-p",
            metavar="NAME",
            help="The profile. Default: DSHPM_PROFILE, DSH_PROFILE, or web.",
            autocompletion=complete_profiles,
        ),
    ] = None
    dsh: Annotated[str | None, Option("--dsh", metavar="PATH", help="DSH's executable. Default: DSHPM_DSH.")] = None
    dsh_version: Annotated[
        str | None, Option("--dsh-version", metavar="V", help="Check against this DSH version, installed or not.")
    ] = None
    dry_run: Annotated[bool, Option("--dry-run", help="Show the change, and write nothing.")] = False
    check: Annotated[bool, Option("--check", help="A dry run that exits 3 if something would change.")] = False
    diff: Annotated[bool, Option("--diff", help="Show the whole diff.")] = False
    boot: Annotated[bool, Option("--boot", help="Start DSH on a copy of the whole profile. Runs plugin code.")] = False
    no_boot: Annotated[bool, Option("--no-boot", help="Do not start new plugin code in a trial first.")] = False
    allow_build: Annotated[
        list[str] | None, Option("--allow-build", metavar="NAME", help="Let this package run its install scripts.")
    ] = None
    deny_build: Annotated[
        list[str] | None, Option("--deny-build", metavar="NAME", help="Install this package without its scripts.")
    ] = None
    strict: Annotated[bool, Option("--strict", help="Fail on warnings too.")] = False
    json: Annotated[bool, Option("--json", help="Print one JSON document.")] = False
    quiet: Annotated[bool, Option("--quiet", "-q", help="Print only warnings and errors.")] = False
    verbose: Annotated[bool, Option("--verbose", "-v", help="Show each program that dshpm runs.")] = False


PRINTS = ("json", "quiet", "verbose")
CHECKS = ("dsh", "dsh_version", "strict", *PRINTS)
READS = ("profile", *CHECKS)
PREVIEWS = ("dry_run", "check", "diff")
CHANGES = (*PREVIEWS, "boot", "no_boot", *READS)
BUILDS = ("allow_build", "deny_build")
INSTALLS = (*BUILDS, *CHANGES)

Sources = Annotated[list[str], Argument(metavar="SOURCE...", help="npm names, git sources, folders or archives.")]
Settings = Annotated[list[str] | None, Option("--config", metavar="KEY=VALUE", help="Set a config key.")]
AcceptRisk = Annotated[bool, Option("--accept-risk", help="Install a plugin that may not work on this DSH.")]
AuditFirst = Annotated[bool, Option("--audit", help="Audit first; stop on an unmet requirement or a high risk.")]
EveryProfile = Annotated[bool, Option("--all", help="Do this for every profile.")]
Reveal = Annotated[bool, Option("--reveal", help="Do not mask secrets.")]


def not_empty(value: str | None) -> str | None:
    """Check an optional argument. An empty shell variable must not stand for its default."""
    if value == "":
        raise UsageError(_("an argument is empty."))
    return value


def parse_value(text: str) -> Value:
    from dsh_pm.formats import yaml_repair

    if re.fullmatch(_UNCLOSED_PATH, text):
        raise general.QUOTE_IN_PATH.refusal()
    try:
        return yaml_repair.parse_value(text)
    except TextError as error:
        raise general.BAD_VALUE.refusal(cause=error) from None


def parse_setting(text: str) -> tuple[str, Value]:
    """Read the value of --config."""
    setting = re.fullmatch(SETTING, text)
    # What follows a mistyped sign is the value, which may be a secret.
    shown = re.split(r"[=＝:：\s]", text)[0]
    if "＝" in text.partition("=")[0]:
        raise general.SETTING_WITH_WIDE_SIGN.refusal(key=shown)
    if not setting:
        raise general.SETTING_WITHOUT_VALUE.refusal(key=shown)
    return setting["key"], parse_value(setting["value"])
