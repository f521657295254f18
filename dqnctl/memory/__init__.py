"""Keeps experience and hands out batches."""
