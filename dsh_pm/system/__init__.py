"""The machine: its environment, files, child processes and dshpm's cache."""
