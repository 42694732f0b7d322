"""One module for each family of commands. `app.FAMILIES` says which module has which.

Where the commands of a family use different operations, each imports its own, so that it does not load the others'.
"""
