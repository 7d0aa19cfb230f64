"""How often `segment` finds the right groups, and how often it finds groups that are not there."""
