"""Clinical variables, units and scores. Nothing here knows a database or a network."""
