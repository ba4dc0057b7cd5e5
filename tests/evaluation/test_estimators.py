import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wardround.evaluation.estimators.episodes import Episodes, effective_size, estimators, observed
from wardround.evaluation.estimators.importance_sampling import wis
from wardround.evaluation.inference.bootstrap import Interval, resample

seeded = settings(max_examples=25, deadline=None, derandomize=True, database=None)


def estimates(episodes):
    return {name: each.function(episodes, np.ones((1, len(episodes.reward))))[0] for name, each in estimators().items()}


def worked_example(discount):
    return Episodes(
        log_ratio=np.log([[2, 1, 1], [0.5, 2, 1], [1, 0.5, 3]]),
        reward=np.array([[1.0, 0, 0], [0, -1, 0], [0, 0, 1]]),
        q=np.array([[0.5, 0, 0], [0, -0.5, 0], [0.3, 0.4, 0.8]]),
        v=np.array([[0.4, 0, 0], [0.2, -0.2, 0], [0.3, 0.5, 0.6]]),
        discount=discount,
    )


def random_parts(seed):
    rng = np.random.default_rng(seed)
    is_open = np.arange(6) < rng.integers(1, 7, (12, 1))
    return rng.normal(size=(4, 12, 6)) * is_open


@pytest.mark.parametrize(
    ("discount", "plain", "expected"),
    [
        (1, 0.833333, {"wis": 0.555556, "pdwis": 0.619048, "wdr": 0.566667, "fqe": 0.3}),
        (0.9, 0.771667, {"wis": 0.514444, "pdwis": 0.584286, "wdr": 0.546286, "fqe": 0.3}),
    ],
)
def test_three_stays_of_unequal_length(discount, plain, expected):
    episodes = worked_example(discount)
    assert estimates(episodes) == pytest.approx(expected, abs=1e-6)
    assert np.mean(episodes.final_ratio * episodes.returns) == pytest.approx(plain, abs=1e-6)
    assert effective_size(episodes.weights[:, -1]) == pytest.approx(2.793103, abs=1e-6)


def test_scoring_with_the_logged_outcome_gives_the_wrong_answer():
    # Clinicians toss a coin. Survival is 0.9 after action 1, and 0.5 after action 0.
    action, survived = np.repeat([[1, 1, 0, 0], [1, 0, 1, 0]], [9, 1, 5, 5], axis=1)
    probability_given_outcome = np.array([[5 / 6, 1 / 6], [5 / 14, 9 / 14]])

    def asking_for(outcome):
        ratio, nothing = probability_given_outcome[outcome, action] / 0.5, np.zeros((20, 1))
        return Episodes(np.log(ratio)[:, None], survived[:, None].astype(float), nothing, nothing)

    honest, leaky = asking_for(1), asking_for(survived)
    assert (estimates(honest)["wis"], honest.final_ratio.mean()) == pytest.approx((0.757143, 1), abs=1e-6)
    assert (estimates(leaky)["wis"], leaky.final_ratio.mean()) == pytest.approx((0.636, 1.190476), abs=1e-6)


@seeded
@given(st.integers(0, 999))
def test_identities(seed):
    log_ratio, reward, q, v = random_parts(seed)
    on_policy = estimates(Episodes(0 * log_ratio, reward, q, v))
    assert [on_policy["wis"], on_policy["pdwis"]] == pytest.approx([reward.sum(axis=1).mean()] * 2)
    without_a_fit = estimates(Episodes(log_ratio, reward, 0 * q, 0 * v))
    assert without_a_fit["wdr"] == pytest.approx(without_a_fit["pdwis"])


@seeded
@given(st.integers(0, 999))
def test_order_and_padding_change_nothing_and_a_count_is_a_repeat(seed):
    parts, rng = random_parts(seed), np.random.default_rng(seed)
    padded = np.pad(parts[:, rng.permutation(12)], ((0, 0), (0, 0), (0, 3)))
    assert estimates(Episodes(*padded)) == pytest.approx(estimates(Episodes(*parts)))
    counts = rng.multinomial(12, np.full(12, 1 / 12))
    by_counts = {
        name: each.function(Episodes(*parts), counts[None].astype(float))[0] for name, each in estimators().items()
    }
    assert by_counts == pytest.approx(estimates(Episodes(*parts.repeat(counts, axis=1))))


def test_weights_neither_overflow_nor_invent_an_estimate():
    reward, nothing = np.eye(500)[[499, 499]] * [[1], [0]], np.zeros((2, 500))
    assert estimates(Episodes(np.full((2, 500), 5.0), reward, nothing, nothing))["wis"] == 0.5
    never = estimates(Episodes(np.full((2, 500), -np.inf), reward, nothing, nothing + 0.3))
    assert np.isnan(never["wis"])
    assert never["wdr"] == pytest.approx(0.3)


def test_the_bootstrap_draws_people_and_pairs_its_samples():
    reward = np.random.default_rng(0).normal(size=(400, 1))
    once, fourfold = (Episodes(0 * each, each, 0 * each, 0 * each) for each in (reward, reward.repeat(4, axis=0)))
    samples = resample(once, np.zeros(0), np.arange(400), 0, {"observed": observed, "wis": wis})
    interval = Interval.of(samples["observed"])
    assert interval.high - interval.low == pytest.approx(2 * 1.96 * reward.std() / 20, rel=0.1)
    np.testing.assert_allclose(samples["wis"], samples["observed"])
    repeated = resample(fourfold, np.zeros(0), np.arange(400).repeat(4), 0, {"observed": observed})
    assert Interval.of(repeated["observed"]) == pytest.approx(interval)
