"""Django loads this in every project, so it must import nothing that needs the admin."""

from ..dashboard.formats import register

__all__ = ["register"]
