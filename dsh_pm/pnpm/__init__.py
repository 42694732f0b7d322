"""Finding pnpm, running it, and reading what it leaves behind."""
