"""A profile in a folder and a function in place of the boot, for the logic that decides what to boot next."""

from base64 import b64decode

from dsh_pm.host.model import Host
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile
from dsh_pm.trial import blame
from dsh_pm.trial.boot_log import Fault, Kind
from dsh_pm.trial.runs import Witness
from dsh_pm.trial.start import Site
from support import plugins

CRASH = Fault(Kind.CRASHED, "", "", "exit code 3", True)


def profile(home, names=(), patch="[]\n", files=None, version="0.2.1-rc.2", **packages):
    layout, host = Layout(home, "web"), Host(version)
    packages = {name: plugins.bundle(name) for name in names} | packages
    listed = [name for name, package in packages.items() if "cordis.patch.yml" in package]
    template = layout.template([*host.template("web"), *listed]) | {layout.patch: patch}
    plugins.write(home, {layout.relative(path): data for path, data in template.items()} | (files or {}))
    for name, package in packages.items():
        plugins.write(layout.node_modules / name, package)
    return Profile.open(layout, host)


def files_of(case):
    return {name: body if isinstance(body, str) else b64decode(body["base64"]) for name, body in case["files"].items()}


def fails(name, cause="boom", kind=Kind.FAILED, is_fatal=True):
    return Fault(kind, name, name, cause, is_fatal)


class Booter(Witness):
    """`verdict` gets the plugins that are on, and the profile. `hosts_rows` end a clean profile too."""

    def __init__(self, profile, verdict=lambda on, profile: [], hosts_rows=(), is_real=False):
        home = profile.layout.home
        super().__init__(profile, Site(profile.layout, home / "scratch" if is_real else home.parent, home))
        self.verdict = verdict
        self._clean = {"usual": [], "broken": list(hosts_rows)}

    def boot(self, variant):
        self.count += 1
        return [fault._replace(is_real=self.is_real) for fault in self.verdict(blame.running(variant), variant)]

    def boot_clean_again(self):
        pass
