"""Reading a plugin's code without running it: its imports, its services and its browser part."""
