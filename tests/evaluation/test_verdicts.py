import pytest

from wardround.evaluation.inference.bootstrap import Interval
from wardround.evaluation.verdicts import Scale, Support, judge

AMPLE = Support(ess=500, ess_deaths=60, largest_weight=0.01, mean_weight=1, unsupported=0)
SURVIVAL, GAIN = Scale(True, 0, 1), Interval(0.12, 0.1, 0.14)


@pytest.mark.parametrize(
    ("gain", "verdict"), [(GAIN, "better"), ((-0.05, -0.09, -0.01), "worse"), ((0.05, 0, 0.1), "cannot tell")]
)
def test_the_interval_decides(gain, verdict):
    assert judge(Interval(*gain), AMPLE, 0.8, SURVIVAL).verdict == verdict


@pytest.mark.parametrize(
    ("lack", "reason"),
    [
        ({"ess": 99.9}, "effective sample of 99,"),
        ({"ess_deaths": 19}, "Too few deaths"),
        ({"unsupported": 0.03}, "almost never"),
        ({"mean_weight": 0.4}, "average 0.4"),
        ({"mean_weight": 2.5}, "average 2.5"),
    ],
)
def test_no_gain_makes_up_for_a_lack_of_support(lack, reason):
    verdict = judge(GAIN, AMPLE._replace(**lack), 0.8, SURVIVAL)
    assert (verdict.verdict, verdict.is_withheld) == ("cannot tell", True)
    assert reason in verdict.why


def test_better_says_what_would_overturn_it():
    # At the interval's lower end deaths fall from 20% to 10%, a ratio of 2: 2 + sqrt(2 x 1).
    verdict = judge(GAIN, AMPLE, 0.8, SURVIVAL)
    assert verdict.e_value == pytest.approx(2 + 2**0.5)
    assert "3.41 times" in verdict.why


def test_more_policies_widen_the_interval():
    assert Interval(0, -1.96, 1.96).corrected(1) == pytest.approx((0, -1.96, 1.96))
    assert Interval(0, -1.96, 1.96).corrected(5) == pytest.approx((0, -2.576, 2.576), abs=1e-3)
