"""Coterie beside its peers, timed side by side in one run."""
