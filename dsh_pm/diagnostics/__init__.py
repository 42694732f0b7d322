"""Every code that dshpm can report, with its severity, messages, hints and explanation. One module for each area."""
