import numpy as np
import pytest
import torch

from wardround.learning.ridge import Stage, StagedRidge


def fitted(features, groups, targets, stages):
    parts = [(features[groups == each], targets[groups == each]) for each in np.unique(groups)]
    regression = StagedRidge(torch.tensor(np.array([x.T @ x for x, _ in parts])), len(targets), stages)
    weights, noise = regression.fit(torch.tensor(np.array([x.T @ y for x, y in parts])), targets @ targets)
    return weights.numpy(), noise


def test_a_group_is_shrunk_toward_the_shared_mean():
    stages = [Stage(slice(0, 1), True, (1,)), Stage(slice(0, 1), False, (2,))]
    weights, noise = fitted(np.ones((4, 1)), np.array([0, 0, 1, 1]), np.array([0.0, 2, 4, 4]), stages)
    # The shared mean is 10 / 5. The groups' sums less that are -2 and 4, each over 2 + 2.
    np.testing.assert_allclose(weights[:, 0], [1.5, 3], atol=1e-4)
    assert noise == pytest.approx(np.sqrt((1.5**2 + 0.5**2 + 1 + 1) / 4), abs=1e-4)


@pytest.mark.parametrize(("signal", "least", "most"), [(0, 0, 0.01), (1, 0.9, 1.1)])
def test_noise_is_shrunk_away_and_signal_is_kept(signal, least, most):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(200, 20))
    targets = signal * features.sum(axis=1) + rng.normal(size=200)
    weights, _ = fitted(features, np.zeros(200), targets, [Stage(slice(None), True, (1, 1e4))])
    assert least <= np.abs(weights).mean() < most
