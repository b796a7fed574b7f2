"""The pages in Django's admin. They parse and present; `control` does the work."""
