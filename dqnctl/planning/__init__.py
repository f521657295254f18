"""From settings and a machine to a plan: the preflight, and what a resume may change."""
