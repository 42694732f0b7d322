"""The rules, in one module for each subject. `rules.py` runs them all."""
