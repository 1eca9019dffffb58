"""Explain waits and skips from the metadata database, end them, and audit past runs. Start at `service`."""
