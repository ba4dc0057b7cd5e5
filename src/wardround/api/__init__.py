"""The public functions: one for each command, and `load`.

Each imports what it needs when called, so `import wardround` and `--help` stay quick.
"""
