"""The API of an encounter study."""
