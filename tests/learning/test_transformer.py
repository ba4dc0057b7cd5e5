import pytest
import torch

from wardround.learning.transformer import Cache, CausalTransformer, Dropout


@pytest.fixture
def network():
    torch.manual_seed(0)
    return CausalTransformer(layers=2, width=8, heads=2, dropout=0, attention_dropout=0).eval()


def test_packed_sequences_do_not_see_each_other_or_their_future(network):
    tokens = torch.randn(11, 8)
    packed = network(tokens, [(2, 3), (1, 5)])
    torch.testing.assert_close(packed[3:6], network(tokens[3:6], [(1, 3)]))
    torch.testing.assert_close(packed[6:8], network(tokens[6:8], [(1, 2)]))


def test_a_cache_gives_the_same_answers(network):
    tokens, cache = torch.randn(3, 5, 8), Cache()
    parts = [network(part.flatten(0, 1), [part.shape[:2]], cache).view(part.shape) for part in tokens.split(2, dim=1)]
    torch.testing.assert_close(torch.cat(parts, dim=1).flatten(0, 1), network(tokens.flatten(0, 1), [(3, 5)]))


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.25)(torch.ones(100_001))
    assert (dropped == 0).float().mean().item() == pytest.approx(0.25, abs=0.01)
    assert dropped.mean().item() == pytest.approx(1, abs=0.01)
