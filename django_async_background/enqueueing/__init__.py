"""From a call to a stored job: plan it, wait for the transaction, write it."""
