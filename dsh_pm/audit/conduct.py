"""What a plugin's code and scripts do."""

from __future__ import annotations

import re
from collections.abc import Iterator

from dsh_pm.audit.check import Evidence, Subject, Verdict
from dsh_pm.audit.facts import Kind
from dsh_pm.audit.reading import LIFECYCLE
from dsh_pm.findings import Place
from dsh_pm.text.values import mapping

_INSTALLER = re.compile(r"(?i)(?:^|/)[\w.-]*(?:install|setup|bootstrap)[\w.-]*\.(?:sh|bash|ps1|bat|cmd|command)$")


def scripts(subject: Subject) -> Iterator[Evidence]:
    package, found = subject.package, []
    # `prepare` runs only for a git source, and is then among the builds.
    own = {name: text for name, text in mapping(package.fields.get("scripts")).items() if name in LIFECYCLE[:3]}
    own.update(pair for build in subject.builds if build.package.name == package.name for pair in build.scripts)
    for name, command in own.items():
        found.append(
            Evidence(
                Verdict.NOT_MET,
                f"{name}: {command}",
                subject.field("scripts", name),
                "It runs only with --allow-build.",
            )
        )
    for build in subject.builds:
        for name, command in build.scripts if build.package.name != package.name else ():
            at = Place(
                f"node_modules/{build.package.name}/package.json", build.package.file.place(("scripts", name)).line
            )
            found.append(Evidence(Verdict.NOT_MET, f"its dependency {build.package} has {name}: {command}", at))
    for name in filter(_INSTALLER.search, subject.reading.files):
        found.append(
            Evidence(
                Verdict.NOT_MET, "an installer, which dshpm never runs", Place(name, 1), "Read it before you run it."
            )
        )
    yield from found or [Evidence(Verdict.MET, "it has no install script and no installer")]


def code(subject: Subject) -> Iterator[Evidence]:
    dangers, domains = subject.reading.facts[Kind.DANGER], subject.reading.facts[Kind.DOMAIN]
    for danger, at in dangers.items():
        yield Evidence(Verdict.NOT_MET, f"high risk: it {danger}", at, "Read that line before you go on.", stops=True)
    if not dangers:
        yield Evidence(Verdict.MET, "no download-and-run and no obfuscation in what was read")
    for domain, at in domains.items():
        yield Evidence(Verdict.MET, f"it names {domain}", at, asks=True)
    yield from subject.gaps()


def capabilities(subject: Subject) -> Iterator[Evidence]:
    used = subject.reading.facts[Kind.CAPABILITY]
    for name, at in sorted(used.items()):
        yield Evidence(Verdict.MET, f"it uses {name}", at, asks=True)
    yield from subject.gaps()[:1] or [Evidence(Verdict.MET, "it uses none of the six")] * (not used)


def rights(subject: Subject) -> Iterator[Evidence]:
    asked = subject.reading.facts[Kind.ADMIN]
    for text, at in asked.items():
        yield Evidence(Verdict.NOT_MET, f"it {text}", at, "dshpm cannot undo what it does with them.")
    yield from subject.gaps()[:1] or [Evidence(Verdict.MET, "it asks for no administrator rights")] * (not asked)
    yield Evidence(Verdict.MET, f"'dshpm remove {subject.package.name}' uninstalls it; 'dshpm undo' rolls back")
