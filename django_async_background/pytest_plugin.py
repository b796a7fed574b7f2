"""Loaded by pytest."""
