"""A fresh interpreter for a worker or a child, where there is no `manage.py` command line to repeat."""

import django

from .processes import assigned_role
from .roles import play

if __name__ == "__main__" and (role := assigned_role()):
    django.setup()
    play(role)
