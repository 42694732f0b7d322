"""The one transaction. It alone writes under DSH_HOME."""
