"""Functions that run inside a trial, take their case's parameters and return figures."""
