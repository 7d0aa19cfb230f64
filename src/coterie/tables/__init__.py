"""Read tables from sources, infer and parse their columns, and write tables to sinks."""
