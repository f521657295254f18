"""Adapters and models for envs from other packages."""
