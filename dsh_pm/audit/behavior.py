"""What a plugin's code and scripts do."""

from __future__ import annotations

import re
from collections.abc import Iterator

from dsh_pm.audit import facts
from dsh_pm.audit.check import Evidence, Subject, Verdict
from dsh_pm.audit.facts import Kind
from dsh_pm.audit.reading import LIFECYCLE
from dsh_pm.diagnostics.finding import Place
from dsh_pm.formats.values import mapping
from dsh_pm.language import _
from dsh_pm.profile import foreign_overrides
from dsh_pm.profile.compose import Composition
from dsh_pm.profile.model import bundle_layers

_INSTALLER = re.compile(r"(?i)(?:^|/)[\w.-]*(?:install|setup|bootstrap)[\w.-]*\.(?:sh|bash|ps1|bat|cmd|command)$")


def scripts(subject: Subject) -> Iterator[Evidence]:
    package = subject.package
    # `prepare` runs only for a git source, and is then among the builds.
    own = {name: text for name, text in mapping(package.fields.get("scripts")).items() if name in LIFECYCLE[:3]}
    dependency_builds = []
    for build in subject.builds:
        if build.package.name == package.name:
            own.update(build.scripts)
        else:
            dependency_builds.append(build)

    evidence = []
    for name, command in own.items():
        hint = _("It runs only with --allow-build.")
        evidence.append(Evidence(Verdict.NOT_MET, f"{name}: {command}", subject.field("scripts", name), hint))
    for build in dependency_builds:
        for name, command in build.scripts:
            line = build.package.file.place(("scripts", name)).line
            at = Place(f"node_modules/{build.package.name}/package.json", line)
            text = _("its dependency {package} has {script}: {command}")
            text = text.format(package=build.package, script=name, command=command)
            evidence.append(Evidence(Verdict.NOT_MET, text, at))
    for name in filter(_INSTALLER.search, subject.reading.files):
        text = _("an installer, which dshpm never runs")
        evidence.append(Evidence(Verdict.NOT_MET, text, Place(name, 1), _("Read it before you run it.")))
    yield from evidence or [Evidence(Verdict.MET, _("it has no install script and no installer"))]


def code(subject: Subject) -> Iterator[Evidence]:
    dangers = subject.reading.facts[Kind.DANGER]
    for danger, at in dangers.items():
        text = _("high risk: it {danger}").format(danger=facts.describe(danger))
        yield Evidence(Verdict.NOT_MET, text, at, _("Read that line before you go on."), stops=True)
    if not dangers:
        yield Evidence(Verdict.MET, _("no download-and-run and no obfuscation in what was read"))
    for domain, at in subject.reading.facts[Kind.DOMAIN].items():
        yield Evidence(Verdict.MET, _("it names {domain}").format(domain=domain), at, asks=True)
    yield from subject.gaps()


def capabilities(subject: Subject) -> Iterator[Evidence]:
    used = subject.reading.facts[Kind.CAPABILITY]
    for name, at in sorted(used.items()):
        yield Evidence(Verdict.MET, _("it uses {capability}").format(capability=facts.describe(name)), at, asks=True)
    yield from subject.gaps()[:1]
    if not (used or subject.reading.unread):
        yield Evidence(Verdict.MET, _("it uses no files, network, shell, clipboard, credentials or environment"))


def rights(subject: Subject) -> Iterator[Evidence]:
    asked = subject.reading.facts[Kind.ADMIN]
    for action, at in asked.items():
        text = _("it {action}").format(action=facts.describe(action))
        yield Evidence(Verdict.NOT_MET, text, at, _("dshpm cannot undo what it does with them."))
    yield from subject.gaps()[:1]
    if not (asked or subject.reading.unread):
        yield Evidence(Verdict.MET, _("it asks for no administrator rights"))
    yield from _rows_of_others(subject)
    text = _("'dshpm remove {plugin}' uninstalls it; 'dshpm undo' rolls back")
    yield Evidence(Verdict.MET, text.format(plugin=subject.package.name))


def _rows_of_others(subject: Subject) -> Iterator[Evidence]:
    """The other plugins' rows that it overrides, as if it were on and came last: it may be off or not installed yet."""
    package = subject.package
    layers = [layer for layer in subject.profile.tree.layers if not layer.is_users and layer.name != package.name]
    for companion in subject.companions:
        if companion.name != package.name:
            layers += bundle_layers(companion)
    layers += bundle_layers(package)
    for override in foreign_overrides.find(Composition(layers)):
        if override.plugin != package.name:
            continue
        if override.controls_sandbox:
            text = _("high risk: {change}").format(change=override.describe())
            hint = _("It can let the agent do more without asking you. Read that line before you go on.")
            yield Evidence(Verdict.NOT_MET, text, override.item.place(), hint, stops=True)
        else:
            yield Evidence(Verdict.MET, override.describe(), override.item.place(), asks=True)
