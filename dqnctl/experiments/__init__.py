"""Many runs: groups of seeds, reports on them, and searches for settings."""
