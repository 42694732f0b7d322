"""From a profile to the next, and the plan that is their difference."""
