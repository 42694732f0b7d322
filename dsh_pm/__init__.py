"""The plugin manager for DeepSeek Harness profiles. The names in `__all__` are its public Python interface."""

from typing import TYPE_CHECKING

__version__ = "0.3.0"
__all__ = ["Action", "Export", "Finding", "Location", "Plugin", "Profile", "Refusal", "Result", "open_profile"]

if TYPE_CHECKING:
    from dsh_pm.library import Action, Export, Finding, Location, Plugin, Profile, Refusal, Result, open_profile
else:

    def __getattr__(name: str) -> object:
        """Load the library on first use. The command line starts in this package too, and does not need it."""
        if name not in __all__:
            raise AttributeError(f"module 'dsh_pm' has no attribute {name!r}")
        from dsh_pm import library

        return getattr(library, name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
