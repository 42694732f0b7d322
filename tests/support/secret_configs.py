"""Seeded configs, each with one secret somewhere below a secret key or after a secret flag."""

import json
import random
import shlex

from dsh_pm.formats.values import Js

MARK = "7319"
KEYS = ["apiKey", "API_KEY", "token", "GITHUB_TOKEN", "password", "clientSecret", "credentials", "apiKeys", "密码"]
FLAGS = ["--api-key", "--token", "--password", "--client-secret", "-token", "--apiKey"]
SECRETS = ["7319", "a7319", "7319 b 7319", "7319,]}7319", "é7319&7319", "7319#: 7319", "7319\\7319", '7319"7319']


def configs(count, seed=0):
    chance = random.Random(seed)
    return [_nested(chance, _planted(chance)) for _ in range(count)]


def _nested(chance, value):
    for _ in range(chance.randrange(3)):
        value = chance.choice([{"inner": value, "on": True}, [value], [{"openai": value}]])
    return value


def _planted(chance):
    key, flag, secret = (chance.choice(words) for words in (KEYS, FLAGS, SECRETS))
    below = {key: _nested(chance, secret)}
    as_json = json.dumps(below, ensure_ascii=False, indent=chance.choice([None, 2]))
    return chance.choice(
        [
            below,
            {key: _nested(chance, chance.choice([73190042, f"{secret}\n{secret}\n", Js(json.dumps(secret))]))},
            {key: Js(f"process.env.X ?? atob({json.dumps(secret)})")},
            {"headers": [{"name": key, "value": secret}]},
            {"args": ["run", flag, chance.choice([secret, 7319]), "-v"]},
            {"args": [f"{flag}={secret}"], "env": [f"{key}={secret}"]},
            {"command": f"srv {flag}{chance.choice(' =')}{shlex.quote(secret)} --port 3"},
            {"command": f"srv --settings '{as_json}'"},
            {"settings": as_json},
            {"settings": json.dumps({"wrapped": as_json}, ensure_ascii=False)},
            {"settings": json.dumps({"args": [flag, secret]})},
            {"settings": f"a: 1\n{key}:\n  openai: {json.dumps(secret)}\n"},
            {"options": Js(f"({as_json})")},
            {"args": Js(json.dumps([flag, secret]))},
            {"url": f"https://me:a{MARK}@host/?{key}={MARK}"},
        ]
    )
