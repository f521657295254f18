"""Envs in their natural units. Each file stands alone, so that `env.id=FILE:Name` trains on it.

Each env is also a model for planning.py, and has a `rule_of_thumb`, which an agent has to beat. What a step draws at
random never depends on the action, so two policies meet the same luck on the same seed.
"""
