"""The plugin manager for DeepSeek Harness profiles. The command line is the only public interface."""

__version__ = "0.1.0"
