"""The command: it parses flags, runs a job and prints the result."""
