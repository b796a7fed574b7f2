"""Running jobs: a worker, the ways in which it runs a job, and the supervisor above it."""
