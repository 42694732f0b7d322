"""The model of a profile: what its files say, and what DSH will make of them."""
