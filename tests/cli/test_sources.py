import io
import os
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.plugins import bundle, plain, tgz, under, zipped
from support.systems import needs_junctions
from support.world import OLD

from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.sources import archive, spec
from dsh_pm.sources.spec import Archive, Folder, Git, Npm

pytestmark = pytest.mark.slow("pnpm11")

BASE = Path(os.path.abspath("/base"))
REPO = "https://github.com/o/r.git"


@pytest.mark.parametrize(
    ("text", "source"),
    [
        ("@a/b@^1.2", Npm("@a/b", "^1.2")),
        ("npm:a@next", Npm("a", "next")),
        ("o/r", Git(REPO)),
        ("github:o/r#v1&path:/a/b", Git(REPO, "v1", "a/b")),
        ("github.com/o/r/", Git(REPO)),
        ("https://github.com/o/r?tab=readme-ov-file#readme", Git(REPO)),
        ("https://github.com/o/r?tab=readme-ov-file#installation", Git(REPO)),
        ("https://github.com/o/r#%E5%AE%89%E8%A3%85", Git(REPO)),
        ("https://github.com/o/r/commits/main", Git(REPO, "main")),
        ("https://github.com/o/r/tree/main", Git(REPO, "main")),
        ("https://github.com/o/r/blob/main/a/package.json", Git(REPO, "main/a", "", True)),
        ("https://github.com/o/r/releases/tag/v1", Git(REPO, "v1")),
        ("git@github.com:o/r.git#dev", Git("ssh://git@github.com/o/r.git", "dev")),
        ("git@alias:me/otter", Git("ssh://git@alias/me/otter")),
        ("git@github:me/otter", Git("ssh://git@github/me/otter")),
        ("me@host:/srv/otter.git#v1", Git("ssh://me@host/srv/otter.git", "v1")),
        ("host.lan:~me/otter", Git("ssh://host.lan/~me/otter")),
        ("alias:otter.git", Git("ssh://alias/otter.git")),
        ("git@[::1]:otter", Git("ssh://git@[::1]/otter")),
        ("git+ssh://git@host:me/otter.git", Git("ssh://git@host/me/otter.git")),
        ("ssh://git@host:2222/me/otter.git", Git("ssh://git@host:2222/me/otter.git")),
        ("SSH+GIT://git@host/otter", Git("ssh://git@host/otter")),
        ("gitlab:group/sub/otter", Git("https://gitlab.com/group/sub/otter.git")),
        ("sourcehut:~me/otter", Git("https://git.sr.ht/~me/otter")),
        ("gist:me/abc123#v1", Git("https://gist.github.com/abc123.git", "v1")),
        ("o/r#semver:^1.2::path:a", Git(REPO, "semver:^1.2", "a")),
        ("git+https://github.com/o/r.git#semver:%5E1", Git(REPO, "semver:^1")),
        ("https://github.com/o/r/archive/refs/tags/v1.zip", Archive("https://github.com/o/r/archive/refs/tags/v1.zip")),
        ("link:my ponds/otter", Folder(BASE / "my ponds/otter")),
        ("file:../x", Folder(BASE.parent / "x", is_link=False)),
        ("dir/", Folder(BASE / "dir")),
        ("kit.ZIP", Archive(BASE / "kit.ZIP")),
    ],
)
def test_what_a_source_means(text, source):
    parsed = spec.parse(text, BASE)
    assert (parsed, str(parsed)) == (source, str(source))


@pytest.mark.parametrize(
    "text",
    [
        "",
        "--registry=x",
        "a@--x",
        "a b",
        "github:o",
        "github:o/r#--upload-pack=x",
        "github:o/r#path:../x",
        "ssh://-oX=y/r",
        "a\nb",
        "ext::sh",
        "otter@npm:other",
        "otter@github:o/r",
        "workspace:otter",
        "git@-oX=y:r",
        "o/r#semver:soon",
        "o/r#%2d-upload-pack=x",
        "https://github.com/o/r/releases",
        "https://github.com/o/r/releases/latest",
    ],
)
def test_what_is_no_source(text):
    with pytest.raises(Refusal):
        spec.parse(text, BASE)


PIECES = [
    "github:",
    "git+",
    "https://",
    "ssh://",
    "file:",
    "link:",
    "github.com",
    "/",
    "#",
    "&",
    "path:",
    "@",
    "-",
    ".",
    "..",
    "a",
    "tree",
    "[",
    "%2d",
    ":",
    " ",
    "\\",
    "~",
    ".zip",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=12).map("".join))
def test_no_text_crashes_the_parser_or_becomes_an_option(text):
    try:
        source = spec.parse(text, BASE)
    except Refusal as refusal:
        assert refusal.findings[0].hint
        return
    words = (
        [source.name, source.wanted]
        if isinstance(source, Npm)
        else [source.url, source.ref]
        if isinstance(source, Git)
        else []
    )
    assert not any(word.startswith("-") for word in words if word)
    assert ".." not in getattr(source, "folder", "").split("/")


@pytest.mark.used_home
def test_github_records_the_commit_and_takes_the_name_from_the_manifest(each_pnpm):
    first = each_pnpm.github.push("pond/repo-name", bundle("real-name"), tag="v1")
    each_pnpm.github.push("pond/repo-name", bundle("real-name", "2.0.0"))
    each_pnpm.run("add", "github:pond/repo-name#v1")
    assert each_pnpm.dependencies == {"real-name": f"github:pond/repo-name#{first}"}
    assert each_pnpm.marks() == ["real-name@1.0.0 null"]
    asked = len(each_pnpm.github.requests)
    for again in ("github:pond/repo-name#v1", f"https://github.com/pond/repo-name/commit/{first}"):
        assert each_pnpm.json("add", again).json["changed"] is False
    assert len(each_pnpm.github.requests) == asked


def test_a_browser_address_is_split_into_branch_and_folder(each_pnpm):
    each_pnpm.github.push("pond/mono", {"package.json": '{"name": "root", "private": true}'})
    files = {**under("packages/a", bundle("mono-a")), **under("packages/b", bundle("mono-b"))}
    commit = each_pnpm.github.push("pond/mono", files, branch="feature/two")
    address = "https://github.com/pond/mono/tree/feature/two/packages/b"
    each_pnpm.run("add", address)
    assert each_pnpm.manifest["dependencies"] == {"mono-b": f"github:pond/mono#{commit}&path:/packages/b"}
    assert each_pnpm.json("add", address).json["changed"] is False
    hint = each_pnpm.refuses("several-plugins", "add", "github:pond/mono#feature/two")["hint"]
    assert "github:pond/mono#feature/two&path:/packages/a" in hint


def test_the_only_plugin_in_a_subfolder_is_found_through_any_git_url_and_a_short_hash(world):
    commit = world.github.push("pond/nested", {"README.md": "hi", **under("plugin", bundle("nested"))})
    url = "git+" + (world.github.folder / "pond/nested").as_uri()
    world.run("add", f"{url}#{commit[:8]}")
    assert world.manifest["dependencies"] == {"nested": f"{url}#{commit}&path:/plugin"}


def test_a_missing_repository_ref_or_folder_is_named(world):
    world.github.push("pond/small", bundle("small"))
    world.refuses("git-failed", "add", "github:pond/absent")
    assert "main" in world.refuses("no-such-ref", "add", "github:pond/small#mian")["hint"]
    world.refuses("no-such-ref", "add", "github:pond/small#" + "0" * 40)
    world.refuses("not-found", "add", "github:pond/small#path:/nope")


def test_a_file_that_git_has_but_packing_leaves_out_is_refused(world):
    files = bundle("thin")
    files["package.json"] = files["package.json"].replace('"main"', '"files": ["index.js"], "main"')
    world.github.push("pond/thin", files)
    assert world.refuses("bundle-invalid", "add", "github:pond/thin")["file"] == "thin/cordis.patch.yml"


@pytest.mark.parametrize("text", ["link:my ponds/水獭 & co", "my ponds/水獭 & co/", "./my ponds/水獭 & co"])
def test_a_folder_is_linked_from_the_working_folder(world, text):
    folder = world.local("my ponds/水獭 & co", bundle("linked"))
    world.run("add", text)
    assert world.manifest["dependencies"] == {"linked": f"link:{folder.as_posix()}"}
    assert (world.profile / "node_modules/linked").resolve() == folder


def test_removing_a_link_leaves_its_target_and_no_link(each_pnpm):
    folder = each_pnpm.local("mine", bundle("mine"))
    each_pnpm.run("add", "mine")
    each_pnpm.run("remove", "mine")
    assert not os.path.lexists(each_pnpm.profile / "node_modules/mine") and (folder / "index.js").exists()


def test_a_mistyped_path_gets_a_suggestion(world):
    world.local("my-plugin", bundle("mine"))
    assert "my-plugin" in world.refuses("not-found", "add", "link:my-plugn")["hint"]


def test_a_linked_plugins_missing_dependency_is_named(world):
    code = "import 'left-pad'\nexport function apply() {}"
    folder = world.local("needy", bundle("needy", code=code, dependencies={"left-pad": "1"}))
    finding = world.refuses("module-missing", "add", folder)
    assert "left-pad" in finding["message"] and "pnpm install" in finding["hint"]


@pytest.mark.parametrize("is_peer", [True, False])
@pytest.mark.used_home
@needs_junctions
def test_a_linked_plugin_that_imports_a_host_package_is_judged_as_the_host_does(each_host, is_peer):
    code = "import '@deepseek-ai/cordis'\nexport function apply() { console.log('MARK in') }"
    folder = each_host.local(
        "peer", bundle("peer", code=code, peerDependencies={"@deepseek-ai/cordis": "*"} if is_peer else {})
    )
    is_accepted = each_host.run("add", folder, "--dry-run", status=None).status == 0
    each_host.create()
    each_host.dsh("plugin", "--profile", "web", "add", f"link:{folder}")
    try:
        loads = each_host.marks() == ["in"]
    except AssertionError:
        loads = False
    assert is_accepted == loads


def test_local_copies_work_after_the_download_is_deleted(each_pnpm):
    downloads = each_pnpm.local(
        "downloads",
        {
            "top.zip": zipped({**under("kit-v1", bundle("top")), "__MACOSX/._kit": "x"}),
            "flat.zip": zipped(
                {name.replace("/", "\\"): text for name, text in plain("flat", files={"lib/x.js": ""}).items()}
            ),
            "packed.tgz": tgz(bundle("packed")),
            **under("folder", bundle("copied")),
        },
    )
    each_pnpm.github.files["/pond/kit/releases/download/v1/kit.zip"] = zipped(bundle("fetched"))
    sources = [
        downloads / "top.zip",
        downloads / "flat.zip",
        f"file:{downloads}/packed.tgz",
        f"file:{downloads}/folder",
    ]
    sources.append("https://github.com/pond/kit/releases/download/v1/kit.zip")
    each_pnpm.use(host=OLD).run("add", *sources)
    assert each_pnpm.json("add", *sources).json["changed"] is False
    shutil.rmtree(downloads)
    assert [mark.partition("@")[0] for mark in each_pnpm.marks()] == ["copied", "fetched", "flat", "packed", "top"]
    each_pnpm.run("remove", "copied")
    shutil.rmtree(each_pnpm.profile / "node_modules")
    shutil.rmtree(each_pnpm.home / ".dshpm")
    each_pnpm.run("doctor", "--fix")
    assert set(each_pnpm.states().values()) == {"enabled"}


def test_a_changed_archive_of_the_same_name_is_installed(world):
    for version in ("1.0.0", "2.0.0"):
        world.run("add", world.local("d", {"kit.zip": zipped(bundle("kit", version))}) / "kit.zip")
        assert world.version("kit") == version
    world.run("undo")
    assert world.version("kit") == "1.0.0"


def link_out():
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        info = tarfile.TarInfo("package/out")
        info.type, info.linkname = tarfile.SYMTYPE, "../../outside"
        tar.addfile(info)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        zipped({"../out": "x"}),
        zipped({"C:\\out": "x"}),
        tgz({"out": "x"}, "/"),
        link_out(),
        b"<html>",
        tgz(bundle("cut"))[:-40],
        zipped(bundle("cut"))[:-30],
    ],
    ids=["dots", "drive", "absolute", "link", "html", "cut-tgz", "cut-zip"],
)
def test_a_bad_archive_is_refused(world, data):
    world.refuses("bad-archive", "add", world.local("d", {"bad.zip": data}) / "bad.zip")


def test_a_download_that_fails_is_named(world):
    assert (
        "Not Found"
        in world.refuses("network", "add", "https://github.com/pond/none/releases/download/v1/x.tgz")["message"]
    )


def test_packing_gives_the_same_bytes_each_time(tmp_path):
    with zipfile.ZipFile(io.BytesIO(zipped(bundle("same")))) as source:
        for name in "ab":
            source.extractall(tmp_path / name / "files")
            os.utime(tmp_path / name / "files/index.js", (ord(name),) * 2)
            archive.pack(tmp_path / name / "files", tmp_path / name / "same.tgz", False)
    assert (tmp_path / "a/same.tgz").read_bytes() == (tmp_path / "b/same.tgz").read_bytes()


@pytest.mark.parametrize("command", [("add", "npm:twin"), ("sync", "dshpm.yml")])
def test_naming_the_registry_replaces_a_link_of_the_same_name(world, command):
    world.registry.publish(bundle("twin"))
    world.run("add", world.local("mine", bundle("twin")))
    world.local(".", {"dshpm.yml": "[twin]"})
    assert world.json("add", "twin").json["changed"] is False
    world.run(*command)
    assert world.manifest["dependencies"] == {"twin": "^1.0.0"}
    world.run(*command, "--check")


def test_a_zips_unflagged_names_are_read_as_utf8_and_a_code_page_is_named(world):
    def saved_in(encoding):
        name = "工具.js".encode(encoding)
        files = bundle(
            "unflagged", code="export * from './工具.js'", files={"x" * len(name): "export function apply() {}"}
        )
        return world.local(".", {"it.zip": zipped(files).replace(b"x" * len(name), name)}) / "it.zip"

    assert "GBK" in world.refuses("bad-archive", "add", saved_in("gbk"))["message"]
    world.run("add", saved_in("utf-8"))
    assert (world.profile / "node_modules/unflagged/工具.js").exists()
