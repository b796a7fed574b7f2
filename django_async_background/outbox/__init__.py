"""Add this app to INSTALLED_APPS, and a job enqueued in a transaction is saved in that transaction too."""
