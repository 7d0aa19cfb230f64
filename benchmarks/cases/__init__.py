"""Each module lists its `CASES`, and imports a peer only when a case needs it."""
