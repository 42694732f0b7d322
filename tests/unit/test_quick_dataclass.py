"""The standard `dataclass` is the oracle."""

import dataclasses
from dataclasses import field

import pytest

from dsh_pm import quick


def observed(dataclass, options):
    @dataclass(**options)
    class Point:
        x: int
        y: int = 2
        notes: tuple = field(default_factory=tuple, compare=False, repr=False)
        double: int = field(init=False)

        def __post_init__(self):
            object.__setattr__(self, "double", self.x * 2)

    @dataclass(**options)
    class Named(Point):
        name: str = ""

    def outcome(step):
        try:
            return step()
        except Exception as error:
            return type(error)

    point = Point(x=1)
    steps = [
        lambda: (repr(point), dataclasses.asdict(Named(x=1, name="a")), Point.__match_args__),
        lambda: vars(dataclasses.replace(point, x=5)),
        lambda: vars(Point(1, 3, ("a",))),
        lambda: [point == other for other in (point, Point(x=1, notes=(1,)), Point(x=2), Named(x=1), 1)],
        lambda: len({point, Point(x=1), Point(x=2)}),
        Point,
        lambda: Point(1, 2, (), 4),
        lambda: Point(1, x=1),
        lambda: Point(x=1, double=1),
        lambda: Point(x=1, z=1),
        lambda: setattr(point, "x", 3),
        lambda: delattr(point, "y"),
    ]
    return [outcome(step) for step in steps]


@pytest.mark.parametrize("frozen", [True, False])
@pytest.mark.parametrize("options", [{}, {"eq": False}, {"kw_only": True}])
def test_it_behaves_as_the_standard_one(frozen, options):
    options = {"frozen": frozen, **options}
    assert observed(quick.dataclass, options) == observed(dataclasses.dataclass, options)
