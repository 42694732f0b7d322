"""A profile as a value: the files on disk, with a change's edits laid over them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.finding import ERROR, Diagnostic, Finding, Place, suggest
from dsh_pm.diagnostics.general import FIX_THE_FILE, NO_PROFILE
from dsh_pm.formats import json_edit
from dsh_pm.formats.values import MISSING, Fields, KeyPath, TextError, Value, is_utf16, lookup, mapping, same, sequence
from dsh_pm.formats.yaml_document import Document
from dsh_pm.host.model import Host
from dsh_pm.host.table import SCOPE
from dsh_pm.language import _
from dsh_pm.profile import patch, receipts
from dsh_pm.profile.compose import Composition, Layer, Tier
from dsh_pm.profile.files import Disk, JsonFile, YamlFile, files_under
from dsh_pm.profile.layout import WORKSPACE, Layout, profile_names
from dsh_pm.profile.package import Install, Manifest, Package, Packages, is_exact_version, malformed_range, unmet_ranges

UNREADABLE = Diagnostic(
    "unreadable",
    ERROR,
    message="{name} cannot be read: {cause}",
    hint="Fix that line by hand. If you cannot, run 'dshpm rescue'.",
    explanation="A file that the command needs does not parse. Run `dshpm doctor --fix`, or fix the line by hand.",
)
WRONG_FIELD = UNREADABLE.variant("{field} in package.json must be {kind}", "Fix it by hand.")
NOT_A_LIST = UNREADABLE.variant("cordis.patch.yml does not hold a list", UNREADABLE.hint)
NO_PROFILE_AMONG = NO_PROFILE.variant(NO_PROFILE.message, "{suggestion}Profiles: {names}.")
NO_PROFILE_YET = NO_PROFILE.variant(NO_PROFILE.message, "There are no profiles yet. 'dshpm add' creates one.")
NO_DESKTOP_PROFILE = NO_PROFILE.variant(
    "there is no desktop profile in {home}", "Start the Desktop app once, which creates it, and quit the app."
)
UNREADABLE_FIXABLE = UNREADABLE.variant(UNREADABLE.message, FIX_THE_FILE)
UNREADABLE_SIDE_FILE = UNREADABLE.variant(UNREADABLE.message, "{advice}")


@dataclass(frozen=True, eq=False, repr=False)
class Profile:
    """A profile never changes. An edit returns a new one, and writes nothing."""

    layout: Layout
    host: Host
    disk: Disk = field(default_factory=Disk)
    edits: Mapping[Path, bytes | None] = field(default_factory=dict)
    """New contents by path. None deletes the file."""
    installs: Mapping[str, Install | None] = field(default_factory=dict)
    """Packages to put in place, by name. None takes one out."""
    notes: tuple[Finding, ...] = ()
    """What the change wants the user to know."""
    switched_off: Mapping[str, Finding] = field(default_factory=dict)
    """Why a repair has switched each plugin off. It may still switch one on again, so these are no notes yet."""
    accepted_risks: frozenset[str] = frozenset()
    """The plugins that the user wants whatever their code shows."""
    keeps_host_copies: bool = False
    """Whether a plugin gets its own copies of DSH's packages, as it does from `dsh plugin add`."""
    seen: dict[tuple[Path, str], Package | None] = field(default_factory=dict)
    """The packages that were looked up on disk. The edited copies of a profile share them."""

    @classmethod
    def open(cls, layout: Layout, host: Host) -> Profile:
        """Return the profile on disk or, if there is none, the one that DSH would create."""
        layout.require_distinct_name(["desktop", *host.known.templates])
        profile = cls(layout, host)
        if profile.exists:
            return profile
        if layout.name == "desktop":
            raise NO_DESKTOP_PROFILE.refusal(home=layout.home)
        template = layout.template(host.template(layout.name))
        new_files = {path: data for path, data in template.items() if not path.exists()}
        return cls(layout, host, profile.disk, new_files)

    @property
    def exists(self) -> bool:
        on_disk = JsonFile.read(self.layout.manifest, self.disk.read)
        return on_disk.data is not None or on_disk.error is not None

    def require_existing(self) -> Profile:
        """Refuse a profile that does not exist, for commands that would say nothing useful of a mistyped name."""
        name = self.layout.name
        if self.exists or name in self.host.known.templates:
            return self
        home = self.layout.home
        names = profile_names(home)
        diagnostic = NO_PROFILE_AMONG if names else NO_PROFILE_YET
        raise diagnostic.refusal(name=name, home=home, suggestion=suggest(name, names), names=", ".join(names))

    def is_same_as(self, before: Profile) -> bool:
        """Tell whether the edits that led here from `before` change nothing."""
        return not self.installs and all(before.read(path) == data for path, data in self.edits.items())

    def read(self, path: Path) -> bytes | None:
        if path in self.edits:
            return self.edits[path]
        return self.disk.read(path)

    def files_under(self, folder: Path) -> dict[str, bytes]:
        edited = [path for path in self.edits if folder in path.parents]
        contents = {}
        for path in sorted({*files_under(folder), *edited}):
            data = self.read(path)
            if data is not None:
                contents[path.relative_to(folder).as_posix()] = data
        return contents

    def yaml(self, path: Path) -> YamlFile:
        return YamlFile.read(path, self.read)

    def json(self, path: Path) -> JsonFile:
        return JsonFile.read(path, self.read)

    @cached_property
    def manifest_file(self) -> JsonFile:
        return self.json(self.layout.manifest)

    @cached_property
    def manifest(self) -> Manifest:
        return Manifest(self.manifest_file.fields)

    @cached_property
    def receipts(self) -> JsonFile:
        return self.json(self.layout.receipts)

    @cached_property
    def exemptions(self) -> JsonFile:
        return self.json(self.layout.compatibility)

    @cached_property
    def build_decisions(self) -> dict[str, bool]:
        decisions = mapping(lookup(self.yaml(self.layout.workspace).value, ("allowBuilds",)))
        return {key: allowed for key, allowed in decisions.items() if isinstance(allowed, bool)}

    @cached_property
    def packages(self) -> Packages:
        return Packages(self.layout, self.manifest.specs, self.installs, self.seen, self._left_out)

    def _left_out(self) -> list[str]:
        """Return the keys of pnpm's overrides with the value "-", which means: do not install it."""
        overrides = mapping(lookup(self.yaml(self.layout.workspace).value, ("overrides",)))
        return [key for key, value in overrides.items() if value == "-"]

    @cached_property
    def user_layers(self) -> tuple[Layer, Layer]:
        own = self.yaml(self.layout.patch)
        shared = self.yaml(self.layout.home_patch)
        return Layer("profile", Tier.PROFILE, own.items, own), Layer("home", Tier.HOME, shared.items, shared)

    @cached_property
    def in_box(self) -> dict[str, list[Fields]]:
        return self.host.in_box(self.manifest.bundles)

    @property
    def template(self) -> list[str]:
        """The bundles of a new profile for the same app."""
        for bundles in self.host.templates.values():
            app = bundles[-1]
            if app in self.manifest.bundles:
                return bundles
        return self.host.template(self.layout.name)

    @cached_property
    def unknown_bundles(self) -> list[str]:
        """The listed bundles that may well be in-box in a host that dshpm cannot ask."""
        if (self.host.command or self.host.is_recorded) and self.layout.name != "desktop":
            return []
        unknown = []
        for name in self.manifest.bundles:
            if name.startswith(SCOPE) and name not in self.in_box and name not in self.manifest.specs:
                unknown.append(name)
        return unknown

    @cached_property
    def tree(self) -> Composition:
        layers: list[Layer] = []
        for name in dict.fromkeys(self.manifest.bundles):
            if name in self.in_box:
                layers.append(Layer(name, Tier.IN_BOX, self.in_box[name]))
                continue
            package = self.packages.get(name)
            if not package or not package.is_bundle:
                continue
            if package.file.has_bom or self.rejected_field(package) or self.is_refused_by_host(package):
                continue
            if self.host.skips_for_platform(package.fields) or self.host.has_retired(name):
                continue
            if all(patch.loads(file) for file in package.patches):
                layers += bundle_layers(package)
        return Composition([*layers, *self.user_layers])

    def excludes_host(self, package: Package) -> Fields:
        """Return the ranges of a package that exclude this DSH, unless the pair is exempted."""
        if self.host.version is None or self._is_exempted(package):
            return {}
        return unmet_ranges(package.fields, self.host.version)

    def _is_exempted(self, package: Package) -> bool:
        """DSH ignores the file if it has a byte order mark, and an entry if one of its versions is not exact."""
        versions = sequence(self.exemptions.fields.get(f"{package.name}@{package.version}"))
        return self.host.version in versions and all(map(is_exact_version, versions)) and not self.exemptions.has_bom

    def rejected_field(self, package: Package) -> tuple[KeyPath, str] | None:
        """Return the field for whose type this DSH skips a bundle, and what it must be. No exemption helps there."""
        abilities = self.host.abilities
        return malformed_range(package.fields, abilities.reads_engines) if abilities.checks_version_ranges else None

    def is_refused_by_host(self, package: Package) -> bool:
        """Tell whether this DSH checks a range that excludes it."""
        unmet = self.excludes_host(package)
        if not unmet or not self.host.abilities.checks_version_ranges:
            return False
        if "engines.dsh" not in unmet or self.host.abilities.reads_engines:
            return True
        # This DSH checks the peers, and does not yet read `engines`.
        return bool(unmet_ranges({**package.fields, "engines": None}, self.host.version or ""))

    def origin(self, name: str) -> str | None:
        return receipts.origin(self.receipts, name, self.manifest.specs.get(name))

    def file_of(self, layer: Layer) -> Path:
        assert layer.is_users
        return self.layout.patch if layer.tier is Tier.PROFILE else self.layout.home_patch

    @property
    def has_readable_manifest(self) -> bool:
        return not (self.manifest_file.error or self.manifest.malformed)

    @property
    def has_readable_patches(self) -> bool:
        return not any(layer.file and layer.file.error for layer in self.user_layers)

    def require_readable(self, *files: JsonFile | YamlFile) -> None:
        """Refuse to plan around a file whose content is unknown."""
        for file in (self.manifest_file, *files):
            if file.error:
                advice = file.error.hint or _("Fix that line by hand.")
                diagnostic = self._why_unreadable(file)
                raise diagnostic.refusal(name=Path(file.path).name, cause=file.error, advice=advice, at=file.place())
        if self.manifest.malformed:
            path, kind = self.manifest.malformed
            at = self.manifest_file.place(path)
            raise WRONG_FIELD.refusal(field=".".join(map(str, path)), kind=kind, at=at)

    def _why_unreadable(self, file: JsonFile | YamlFile) -> Diagnostic:
        """Name `doctor --fix` and `rescue` only for the files and faults that they repair."""
        if file.path not in (self.layout.manifest, self.layout.patch, self.layout.home_patch):
            return UNREADABLE_SIDE_FILE
        return UNREADABLE_FIXABLE if is_fixable(file) else UNREADABLE

    def require_rows(self) -> Profile:
        """Refuse to judge rows while a patch file of the user's cannot be read."""
        files = [layer.file for layer in self.user_layers if layer.file]
        self.require_readable(*files)
        for file in files:
            if file.document and not patch.is_blank(file) and not isinstance(file.value, list):
                raise NOT_A_LIST.refusal(at=file.place())
        return self

    def write(self, path: Path, data: bytes | None) -> Profile:
        if self.read(path) == data:
            return self
        return replace(self, edits={**self.edits, path: data})

    def edit(self, path: Path, change: Callable[[Document], Document]) -> Profile:
        """Edit a YAML file, creating it if need be."""
        file = self.yaml(path)
        self.require_readable(file)
        document = file.document or Document.from_bytes(WORKSPACE if path == self.layout.workspace else b"")
        try:
            edited = change(document)
        except TextError as error:
            at = Place(path, error.line)
            advice = error.hint or _("Make this edit by hand.")
            raise general.CANNOT_EDIT.refusal(name=path.name, cause=error, advice=advice, at=at) from None
        if edited is document:
            return self
        return self.write(path, edited.to_bytes())

    def with_json(self, path: Path, fields: Fields) -> Profile:
        file = self.json(path)
        self.require_readable(file)
        if same(fields, file.fields):
            return self
        if file.data is None:
            return self.write(path, json_edit.dump(fields))
        return self.write(path, json_edit.rewrite(file.data, fields))

    def with_manifest(self, manifest: Manifest) -> Profile:
        return self.with_json(self.layout.manifest, manifest.fields)

    def with_installs(self, installs: Mapping[str, Install | None]) -> Profile:
        if not installs:
            return self
        return replace(self, installs={**self.installs, **installs})

    def with_receipt(self, file: Path, path: KeyPath, value: Value) -> Profile:
        return self.write(file, receipts.updated(self.json(file), path, value))

    def with_origin(self, name: str, origin: str | None) -> Profile:
        spec = self.manifest.specs.get(name)
        record: Value = MISSING
        if origin and origin != spec:
            record = {"spec": spec, "origin": origin}
        return self.with_receipt(self.layout.receipts, ("origins", name), record)

    def noting(self, *notes: Finding) -> Profile:
        if not notes:
            return self
        return replace(self, notes=(*self.notes, *notes))


def is_fixable(file: JsonFile | YamlFile) -> bool:
    """Tell whether `doctor --fix` can make this package.json or patch file readable."""
    if not file.data:
        return False
    if isinstance(file, JsonFile):
        return is_utf16(file.data) or json_edit.repaired(file.data) is not None
    return patch.repaired(file.data) is not None


def bundle_layers(package: Package) -> list[Layer]:
    return [Layer(package.name, Tier.BUNDLE, file.items, file, package) for file in package.patches]
