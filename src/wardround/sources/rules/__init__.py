"""The clinical rules that make records of any source's rows. What cannot be read stays unknown, and is counted."""
