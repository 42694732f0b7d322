"""Each test also runs on Python's own module, which is what mypy takes ours for."""

import dataclasses
from functools import cached_property
from types import SimpleNamespace

import pytest

from dsh_pm import dataclasses as ours


@pytest.fixture(params=[dataclasses, ours], ids=["python", "ours"])
def made(request):
    dataclass, field = request.param.dataclass, request.param.field

    @dataclass(frozen=True)
    class Bird:
        name: str
        legs: int = 2
        seen: list = field(default_factory=list, compare=False)

        def __post_init__(self):
            if not self.name:
                raise ValueError

        @cached_property
        def loud(self):
            return self.name.upper()

    @dataclass(frozen=True, eq=False, kw_only=True)
    class Heron(Bird):
        pond: str

    @dataclass(frozen=True, eq=False, repr=False)
    class Key:
        secret: str

    @dataclass
    class Count:
        value: int

        def __repr__(self):
            return "own"

    return SimpleNamespace(Bird=Bird, Heron=Heron, Key=Key, Count=Count, replace=request.param.replace)


def test_fields_come_by_place_by_name_or_from_their_default(made):
    assert vars(made.Bird("tern")) == {"name": "tern", "legs": 2, "seen": []}
    assert vars(made.Heron("grey", seen=[1], pond="mill")) == {"name": "grey", "legs": 2, "seen": [1], "pond": "mill"}
    assert made.Bird("tern").seen is not made.Bird("tern").seen
    assert made.Heron.__match_args__ == ("name", "legs", "seen")


@pytest.mark.parametrize(
    "call",
    [
        lambda made: made.Bird(),
        lambda made: made.Bird("tern", 2, [], 4),
        lambda made: made.Bird("tern", name="gull"),
        lambda made: made.Bird("tern", wings=2),
        lambda made: made.Heron("grey", 2, [], "mill"),
        lambda made: made.replace(made.Bird("tern"), wings=2),
        lambda made: hash(made.Count(1)),
    ],
)
def test_wrong_calls_fail(made, call):
    with pytest.raises(TypeError):
        call(made)


def test_values_are_equal_by_their_class_and_the_compared_fields(made):
    assert len({made.Bird("tern"), made.Bird("tern", 2, [1]), made.Bird("tern", 1)}) == 2
    assert made.Bird("grey") != made.Heron("grey", pond="mill")
    assert made.Count(1) == made.Count(1) != made.Count(2)
    assert len({made.Key("a"), made.Key("a")}) == 2


def test_only_a_frozen_value_refuses_a_change(made):
    bird, count = made.Bird("tern"), made.Count(1)
    count.value = 2
    with pytest.raises(AttributeError):
        bird.legs = 3
    with pytest.raises(AttributeError):
        del bird.legs
    assert (bird.legs, count.value) == (2, 2)


def test_replace_checks_again_and_forgets_what_was_cached(made):
    bird = made.Bird("tern")
    assert (bird.loud, made.replace(bird, name="gull").loud, bird.name) == ("TERN", "GULL", "tern")
    with pytest.raises(ValueError):
        made.replace(bird, name="")


def test_repr(made):
    assert repr(made.Bird("tern")).endswith("Bird(name='tern', legs=2, seen=[])")
    assert repr(made.Count(1)) == "own" and "hush" not in repr(made.Key("hush"))
