"""The tasks of suite.py, and how runs on them are scored."""
