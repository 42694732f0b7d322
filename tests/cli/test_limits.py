"""Each stated limit, with dshpm capped in memory and processor time on Linux."""

import gzip
import sys
import tarfile
import zipfile

import pytest
from support.plugins import write
from support.world import NEW


def set_caps():
    import resource

    resource.setrlimit(resource.RLIMIT_DATA, (512 << 20,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (60,) * 2)


# Windows has no such caps, and macOS refuses the one on memory.
CAPS = set_caps if sys.platform == "linux" else None


def message(world, *arguments):
    run = world.json(*arguments, "--dsh-version", NEW, status=1, preexec_fn=CAPS)
    return " ".join(finding["message"] for finding in run.json["findings"])


ALIASES = "- &a0 [x, x]\n" + "".join(f"- &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("file", "text", "limit"),
    [
        ("cordis.patch.yml", "#" * (8 << 20) + "\n[]", "8 MiB"),
        ("package.json", "{}" + " " * (8 << 20), "8 MiB"),
        ("cordis.patch.yml", "[" * 101 + "]" * 101, "100 levels"),
        ("cordis.patch.yml", "- " * 1_000_000 + "x", "100 levels"),
        ("package.json", '{"a":' * 101 + "1" + "}" * 101, "100 levels"),
        ("package.json", '{"a":' + "[" * 1_000_000, "100 levels"),
        ("cordis.patch.yml", ALIASES, "500,000 values"),
        ("cordis.patch.yml", "[" + "1," * 4_000_000 + "1]", "500,000 values"),
    ],
    ids=[
        "big-patch",
        "big-manifest",
        "deep-patch",
        "very-deep-patch",
        "deep-manifest",
        "very-deep-manifest",
        "aliases",
        "values",
    ],
)
def test_a_file_past_a_limit_is_refused(world, file, text, limit):
    world.create()
    write(world.profile, {file: text})
    said = message(world, "doctor")
    assert f"dshpm's limit of {limit}" in said and "will not start" not in said


def test_a_file_at_the_limits_is_read(world):
    nested = "- id: timer\n  config: " + "{a: " * 98 + "1" + "}" * 98 + "\n"
    world.create(nested + "#" * ((8 << 20) - len(nested)))
    assert world.json("doctor", "--dsh-version", NEW, preexec_fn=CAPS).codes == []


def test_an_archive_past_a_limit_is_refused_before_it_is_unpacked(world):
    huge = tarfile.TarInfo("package/huge")
    huge.size = (1 << 30) + 1
    write(world.work, {"huge.tgz": gzip.compress(huge.tobuf() + bytes(1 << 16))})
    assert "1 GiB" in message(world, "add", "huge.tgz")
    with zipfile.ZipFile(world.work / "many.zip", "w") as many:
        for number in range(200_001):
            many.writestr(str(number), "")
    assert "200,000 entries" in message(world, "add", "many.zip")
