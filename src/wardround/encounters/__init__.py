"""The codes of one encounter: tables, models, links and scores."""
