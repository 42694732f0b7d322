"""Config schemas, and whether a value fits one."""
