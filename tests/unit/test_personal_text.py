import pytest

from dsh_pm.formats import personal

FOLDERS = {"/home/li lei/.dsh": "$DSH_HOME", "C:\\Users\\李雷\\.dsh": "$DSH_HOME"}


@pytest.mark.parametrize(
    ("text", "public"),
    [
        ("at /home/li lei/.dsh/profiles/web/a.js:3", "at $DSH_HOME/profiles/web/a.js:3"),
        ("at file:///home/li%20lei/.dsh/a.js", "at $DSH_HOME/a.js"),
        ("at file:///c:/Users/%E6%9D%8E%E9%9B%B7/.dsh/a.js", "at $DSH_HOME/a.js"),
        ('{"at": "C:\\\\Users\\\\李雷\\\\.dsh"}', '{"at": "$DSH_HOME"}'),
        ("in /home/li lei/.dsh-old/a.js.", "in <path>."),
        ("ENOENT, open 'D:\\Big Client\\my notes'", "ENOENT, open '<path>'"),
        ("open D:\\Big Client (2026)\\a.txt: denied", "open <path>: denied"),
        ("open /srv/o'neil/a.txt failed", "open <path> failed"),
        ("无法打开/srv/客户/a.txt", "无法打开<path>"),
        ("无法打开D:\\客户\\a.txt", "无法打开<path>"),
        ("from \\\\nas\\share\\a.js and", "from <path> and"),
        ("(file:///opt/li/node_modules/@x/y/a.js:1:2)", "(<path>/node_modules/@x/y/a.js:1:2)"),
        ("link:../../acme/a, or ~/acme", "link:<path>, or <path>"),
        ("GET https://npm.acme.example/a: 401", "GET https://<address>: 401"),
        ("GET http://127.0.0.1:8080/acme.", "GET http://127.0.0.1:8080."),
        ("git@git.acme.example:team/a.git by li@acme.example", "<address> by <address>"),
        ("ENOTFOUND vault.acme.example, ECONNREFUSED 10.1.2.3:80", "ENOTFOUND <address>, ECONNREFUSED <address>:80"),
    ],
)
def test_places_are_taken_out(text, public):
    assert personal.without_places(text, FOLDERS) == public


def test_what_a_maintainer_needs_stays():
    text = "@pond/otter@1.0.0-rc.beta imports './lib/a.js' and @x/y/client on 0.0.0.0:80; set a / b, and/or c"
    assert personal.without_places(text, FOLDERS) == text


def test_a_name_goes_only_as_a_whole_word():
    assert personal.without_words("Li's list, li_2 和li的", {"li": "<user>"}) == "<user>'s list, <user>_2 和<user>的"
