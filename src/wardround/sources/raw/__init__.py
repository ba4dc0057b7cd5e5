"""Finding, streaming and caching any database's files, and querying them with DuckDB."""
