"""One module for each family of commands. A docstring is its --help."""
