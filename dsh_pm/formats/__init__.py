"""Lossless reading and editing of YAML, JSON and JavaScript text. Knows nothing of DSH."""
