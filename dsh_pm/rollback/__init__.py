"""Going back: the plans of `undo` and `restore`, and past changes as the plans that they were."""

from dsh_pm import lazy

lazy.package(__name__)
