"""For the processes that are ours alone: the command's, and a study's workers."""

import gc


def collect_garbage_seldom() -> None:
    """Importing torch makes a million objects, and by default Python walks them all again and again."""
    gc.set_threshold(50_000)
