"""One module for each family of commands. `app.FAMILIES` says which module has which."""
