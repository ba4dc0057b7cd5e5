import math

import pytest

from wardround.evaluation.inference.bootstrap import Interval
from wardround.evaluation.inference.gains import FULL, Adherence, Gain
from wardround.evaluation.scale import Scale
from wardround.evaluation.support import Overlap
from wardround.evaluation.verdicts import Evidence, judge

AMPLE = Overlap(drl_ess=500, drl_ess_deaths=60, unsupported=0, mean_ratio=1, shift=0.5, windows_agree=True)
FAR, SURVIVAL = AMPLE._replace(shift=9), Scale(True, 0, 1)
GAIN, LOSS = Gain(0.12, 0.01 / 1.959964, 0.01), Gain(-0.2, 0.02, 0.02)


def verdict(gain, overlap=AMPLE, *, wdr=None, delayed=0, tenth=None, scale=SURVIVAL, error_rate=0.05):
    versions = {FULL: (gain, overlap)} | ({Adherence(0.1): (tenth, AMPLE)} if tenth else {})
    return judge(Evidence(versions, gain, delayed, wdr, observed=0.8, stays=1000), scale, error_rate)


@pytest.mark.parametrize(
    ("gain", "expected"), [(GAIN, "better"), (LOSS, "worse"), (Gain(0.05, 0.02, 0.02), "cannot tell")]
)
def test_the_interval_decides(gain, expected):
    assert (verdict(gain).verdict, verdict(gain).basis) == (expected, "state overlap")


@pytest.mark.parametrize(
    ("lack", "reason", "needed"),
    [
        ({"drl_ess": 50}, "effective sample of 50,", 2000),
        ({"drl_ess_deaths": 5}, "5 among deaths", 4000),
        ({"unsupported": 0.06}, "almost never", math.inf),
        ({"shift": 3.1}, "seldom hold", math.inf),
        ({"mean_ratio": 0.7}, "average 0.70", math.nan),
        ({"windows_agree": False}, "another answer", math.nan),
    ],
)
def test_no_gain_makes_up_for_a_lack_of_support(lack, reason, needed):
    given = verdict(GAIN, AMPLE._replace(**lack))
    assert (given.verdict, given.is_withheld, given.basis) == ("cannot tell", True, "none")
    assert reason in given.why
    assert [given.gain, given.gain_high, given.stays_needed] == pytest.approx([math.nan, math.nan, needed], nan_ok=True)


def test_whole_stay_weights_stand_in_where_they_have_support():
    given = verdict(LOSS, FAR, wdr=Interval(0.1, 0.05, 0.15))
    assert (given.verdict, given.basis, given.gain_low) == ("better", "sequential positivity", pytest.approx(0.05))


def test_a_large_loss_beyond_the_logs_gets_a_direction_and_no_figure():
    given = verdict(LOSS, FAR)
    assert (given.verdict, given.basis, given.gain_high) == ("worse", "extrapolation", 0)
    assert math.isnan(given.gain)
    for other in (
        verdict(Gain(-0.05, 0.001, 0), FAR),
        verdict(LOSS, FAR, delayed=2),
        verdict(LOSS, FAR, tenth=GAIN),
        verdict(LOSS, FAR._replace(mean_ratio=0.5)),
        verdict(LOSS, FAR, scale=Scale(False, -1, 1)),
    ):
        assert other.verdict == "cannot tell"


def test_cannot_tell_gives_the_stays_that_would_do_and_the_boldest_version():
    # 80% power takes 2.8 standard errors: 7.85 times the stays.
    assert verdict(Gain(0.02, 0.02, 0)).stays_needed == 7900
    assert "at 10% of decisions" in verdict(GAIN, FAR, tenth=GAIN).why


def test_better_says_what_would_overturn_it():
    # At the interval's lower end deaths fall from 20% to 10%, a ratio of 2: 2 + sqrt(2 x 1).
    assert verdict(GAIN).e_value == pytest.approx(2 + 2**0.5, abs=1e-5)
    assert "3.41 times" in verdict(GAIN).why


def test_more_policies_widen_the_interval():
    assert verdict(Gain(0, 0.01, 0), error_rate=0.05 / 5).gain_high == pytest.approx(0.02576, abs=1e-5)
