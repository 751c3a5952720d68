"""The quick form of benchmarks/simulation.py. It is seeded, so its results do not vary."""

import pytest

from benchmarks import simulation


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize("cluster", [1, 5])
@pytest.mark.parametrize(("mode", "runs"), [("live", 500), ("fixed", 100)])
def test_equal_configurations_seldom_have_a_winner(mode, runs, cluster, paired):
    assert simulation.false_winners(200, mode, runs, paired=paired, cluster=cluster) <= 0.05


@pytest.mark.parametrize(("cases", "share"), [(21, 0.1), (25, 0.1), (45, 0.05), (100, 0.02)])
def test_rare_large_losses_that_a_sample_can_miss_make_no_winner(cases, share):
    assert simulation.skewed_false_winners(cases, share, paired=True) <= 0.03
    assert simulation.skewed_false_winners(cases, share, paired=False) <= 0.05
    assert simulation.skewed_coverage(cases, share) >= 0.945


def test_watching_an_ordinary_interval_often_finds_a_false_winner():
    assert simulation.ordinary_false_winners(200, 2000) > 0.4


def test_live_mode_finds_a_real_difference():
    assert simulation.live_power(200) >= 0.75


@pytest.mark.parametrize("rate", [0.05, 0.5, 0.9, 0.98])
@pytest.mark.parametrize("cases", [10, 30])
def test_intervals_cover_the_truth(rate, cases):
    assert simulation.exact_coverage(rate, cases) >= 0.95
    assert simulation.clustered_coverage(500, rate, cases, 0.5) >= 0.93


def test_a_good_judge_halves_the_labels_needed():
    coverage, width = simulation.correction(500, 100)
    assert coverage >= 0.93
    assert width <= simulation.width_without_judge(200)


def test_a_lenient_judge_still_gives_a_right_interval():
    assert simulation.correction(1000, 50, runs=1000, right_on=(0.5, 1))[0] >= 0.93
