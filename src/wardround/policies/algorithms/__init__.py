"""One file or folder for each algorithm, with its settings, network and loss. `registry.py` lists them."""
