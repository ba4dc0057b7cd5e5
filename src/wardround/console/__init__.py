"""The clinician's console: a JSON API over a study's folder, and the pages that show it."""
