"""The plugin manager for DeepSeek Harness profiles. The command line is the only public interface."""

from dsh_pm import lazy

__version__ = "0.1.0"

lazy.package(__name__)
