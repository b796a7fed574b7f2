"""No job queue at all: the baseline for memory."""
