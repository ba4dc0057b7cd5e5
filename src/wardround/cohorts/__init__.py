"""From records to a trajectory table of Sepsis-3 stays."""
