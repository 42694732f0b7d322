"""The plugin manager for DeepSeek Harness profiles. The names in `__all__` are its public Python interface."""

from typing import TYPE_CHECKING

from dsh_pm import lazy

__version__ = "0.2.0"
__all__ = ["Action", "Export", "Finding", "Location", "Plugin", "Profile", "Refusal", "Result", "open_profile"]

if TYPE_CHECKING:
    from dsh_pm.library import Action, Export, Finding, Location, Plugin, Profile, Refusal, Result, open_profile
else:
    _submodule = lazy.submodules(__name__)

    def __getattr__(name: str) -> object:
        return getattr(_submodule("library"), name) if name in __all__ else _submodule(name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
