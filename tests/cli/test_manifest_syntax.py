from support.world import NEW


def test_doctor_fixes_comments_and_trailing_commas_in_package_json(world):
    world.create()
    path = world.profile / "package.json"
    good = path.read_bytes()
    path.write_bytes(good.replace(b'-app"', b'-app", // The web app.').replace(b"{\n", b"{\n  /* Mine. */\n", 1))
    assert "--fix" in world.refuses("manifest-invalid", "doctor", "--dsh-version", NEW)["hint"]
    world.run("doctor", "--fix", "--dsh-version", NEW)
    assert path.read_bytes() == good
