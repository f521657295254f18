"""Everything that imports Ray: remote actors, and whole runs as tasks."""
