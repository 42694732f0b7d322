"""Each change is a function from a profile to the next profile. Nothing here writes."""
