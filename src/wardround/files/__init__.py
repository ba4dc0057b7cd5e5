"""Reading people's tables, writing outputs safely, and talking to the user."""
