"""The statistics against other implementations and published figures."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.inter_rater import cohens_kappa

from superwitness.statistics import differences
from superwitness.statistics.agreement import cohen_kappa, kappa_error, kappa_interval
from superwitness.statistics.correction import corrected_mean
from superwitness.statistics.decisions import decide, level, runs_needed
from superwitness.statistics.means import mean_of, rate_of
from superwitness.statistics.trials import reliability

counts = st.integers(1, 400).flatmap(lambda size: st.tuples(st.integers(0, size), st.just(size)))


def passes(count, size):
    return (np.arange(size) < count).astype(float)


def leaves_out_zero(found):
    return not found.interval[0] <= 0 <= found.interval[1]


@given(counts)
def test_a_pass_rate_has_the_exact_interval(sample):
    assert mean_of(passes(*sample)).interval == pytest.approx(
        stats.binomtest(*sample).proportion_ci(), abs=1e-9
    )


def test_many_partial_scores_have_students_interval():
    scores = np.random.default_rng(0).beta(5, 2, 5000)
    found = mean_of(scores)
    assert found.standard_error == pytest.approx(stats.sem(scores))
    assert found.interval == pytest.approx(stats.ttest_1samp(scores, 0).confidence_interval(), abs=1 / 5000)


def test_one_score_has_no_standard_error_and_equal_scores_leave_doubt():
    assert mean_of([1]).standard_error is None
    low, high = mean_of([0.7] * 10).interval
    assert low < 0.55 and high > 0.75


def test_scores_that_rounding_left_just_short_of_a_pass_count_as_passes():
    before = passes(1, 3)
    nearly, exactly = (
        differences.unpaired_scores(np.array([first, 1, 1]), before) for first in (1 - 1e-16, 1)
    )
    assert nearly.interval == pytest.approx(exactly.interval)


def test_copies_within_a_cluster_add_nothing_to_a_rate():
    hits, clusters = np.arange(20) < 15, np.arange(20)
    assert rate_of(hits.repeat(5), clusters.repeat(5))[1] == pytest.approx(rate_of(hits, clusters)[1])


@given(st.integers(0, 60), st.integers(0, 60), st.integers(1, 300))
def test_paired_passes_get_mcnemars_exact_test(fixed, broken, same):
    before = np.repeat([0.0, 1, 1], [fixed, broken, same])
    after = np.repeat([1.0, 0, 1], [fixed, broken, same])
    found = differences.paired_scores(before, after)
    assert found.p_value == pytest.approx(mcnemar([[same, broken], [fixed, 0]]).pvalue, abs=1e-8)
    assert leaves_out_zero(found) == (found.p_value < 0.05)


def test_equal_gains_are_as_likely_as_when_a_whole_loss_evens_them_out():
    # Gains of 0.1 on ten cases in eleven, and a loss of 1 on the other, have a mean of zero.
    found = differences.paired_scores(np.full(21, 0.9), np.ones(21))
    assert found.p_value == pytest.approx(2 * (10 / 11) ** 21)
    assert not leaves_out_zero(found)


@given(counts, counts)
def test_unpaired_passes_get_fishers_exact_test(first, second):
    table = [[count, size - count] for count, size in (first, second)]
    central = 2 * min(stats.fisher_exact(table, side).pvalue for side in ("less", "greater"))
    found = differences.unpaired_scores(passes(*first), passes(*second))
    assert found.p_value == pytest.approx(min(1, central), abs=1e-6)
    assert leaves_out_zero(found) == (found.p_value < 0.05)


def test_large_samples_of_partial_scores_get_students_intervals():
    before, after = np.random.default_rng(0).beta(5, 2, (2, 3000))
    for ours, theirs in (
        (differences.paired_scores, stats.ttest_rel),
        (differences.unpaired_scores, stats.ttest_ind),
    ):
        assert ours(before, after).interval == pytest.approx(
            theirs(after, before).confidence_interval(), abs=2 / 3000
        )


def test_amounts_get_students_and_welchs_intervals():
    before, after = np.random.default_rng(0).lognormal(size=(2, 12))
    for found, expected in (
        (differences.paired_amounts(before, after), stats.ttest_rel(after, before)),
        (
            differences.unpaired_amounts(before, after[:7]),
            stats.ttest_ind(after[:7], before, equal_var=False),
        ),
    ):
        assert (*found.interval, found.p_value) == pytest.approx(
            (*expected.confidence_interval(), expected.pvalue)
        )
    assert differences.unpaired_amounts(before[:1], after).interval is None


def test_pass_k_by_hand():
    found = reliability(np.array([4, 1]), np.array([4, 4]))
    assert found.pass_hat_k == pytest.approx([0.625, 0.5, 0.5, 0.5])
    assert found.pass_at_k == pytest.approx([0.625, 0.75, 0.875, 1])
    assert reliability(np.array([1, 1, 5]), np.array([1, 1, 5])).cases == [3]


@pytest.mark.parametrize("table", [[[40, 3], [7, 50]], [[9, 2, 0], [3, 12, 4], [1, 0, 6]], [[1, 8], [9, 2]]])
def test_kappa_agrees_with_statsmodels(table):
    table = np.array(table, float)
    expected = cohens_kappa(table)
    assert (cohen_kappa(table), kappa_error(table)) == pytest.approx((expected.kappa, expected.std_kappa))
    large = cohens_kappa(table * 100)
    assert kappa_interval(table * 100) == pytest.approx((large.kappa_low, large.kappa_upp), abs=0.005)


def test_kappa_keeps_its_doubts():
    assert cohen_kappa([[10, 0], [0, 0]]) is None
    assert kappa_interval(np.eye(2) * 5)[0] < 0.5


def test_corrected_mean_agrees_with_ppi_python():
    from ppi_py import ppi_mean_ci, ppi_mean_pointestimate

    rng = np.random.default_rng(0)
    truth = (rng.random(20_000) < 0.7).astype(float)
    judged = np.where(rng.random(20_000) < 0.8, truth, 1)
    found = corrected_mean(judged, np.where(np.arange(20_000) < 1000, truth, np.nan), np.arange(20_000))
    data = truth[:1000], judged[:1000], judged[1000:]
    low, high = (end.item() for end in ppi_mean_ci(*data, alpha=0.05))
    assert found.mean == pytest.approx(ppi_mean_pointestimate(*data).item())
    assert found.standard_error == pytest.approx((high - low) / 2 / stats.norm.ppf(0.975))
    assert found.interval == pytest.approx((low, high), abs=0.001)


def test_runs_needed_is_the_textbook_sample_size():
    from statsmodels.stats.proportion import samplesize_proportions_2indep_onetail

    found = differences.unpaired_scores(passes(350, 500), passes(365, 500))
    expected = samplesize_proportions_2indep_onetail(0.03, 0.7, 0.8) - 500
    fixed = runs_needed("fixed", 500, 0.03, found.interval, 0)
    assert fixed == pytest.approx(expected, rel=0.12)
    live = differences.unpaired_scores(passes(350, 500), passes(365, 500), level("live", 500))
    assert runs_needed("live", 500, 0.03, live.interval, 0) > fixed
    # One case that was fixed is five short of the fewest that McNemar's test can decide on.
    assert runs_needed("fixed", 1, 1, differences.paired_scores(passes(0, 1), passes(1, 1)).interval, 0) >= 5
    assert runs_needed("live", 1, 1, (-1, 1), 0) >= 10
    assert runs_needed("fixed", 500, 0, (-0.05, 0.05), 0) is None


@pytest.mark.parametrize(
    ("interval", "decision"),
    [
        ((0.01, 0.2), "better"),
        ((-0.2, -0.01), "worse"),
        ((-0.01, 0.02), "equivalent"),
        ((0.001, 0.01), "equivalent"),
        ((0, 0.2), "undecided"),
        (None, "undecided"),
    ],
)
def test_decisions(interval, decision):
    assert decide(interval, 0.02) == decision
