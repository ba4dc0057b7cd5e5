import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from wardround.learning.batching import Windows


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.lists(st.integers(1, 20), min_size=1, max_size=60), st.integers(1, 9))
def test_even_batches_have_one_size_and_the_start_of_every_window_once(lengths, size):
    windows = Windows.end_to_end(np.array(lengths))
    batches = list(windows.shuffled_evenly(size, np.random.default_rng(0)))
    assert {len(batch.rows) for batch in batches[:-1]} <= {round(size * np.mean(lengths))}
    assert sorted(first for batch in batches for first in batch.first) == windows.first.tolist()
    whole = dict(zip(windows.first, lengths, strict=True))
    for batch in batches:
        assert batch.length[:-1].tolist() == [whole[first] for first in batch.first[:-1]]
        assert 0 < batch.length[-1] <= whole[batch.first[-1]]
