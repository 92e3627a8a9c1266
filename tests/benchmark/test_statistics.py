from pytest import approx

from sgalign.benchmark.storing.rows import Metric, Row
from sgalign.benchmark.tables.statistics import Estimate, estimate, paired_difference

SCORE = Metric("score", "Score")


def rows(*tallies_by_room):
    return [
        Row(f"{room}-{number}", "subscans", f"room {room}", "scan", 0.5, "answered", None, {"score": tally})
        for room, tallies in enumerate(tallies_by_room)
        for number, tally in enumerate(tallies)
    ]


def test_figures_pool_over_counts_and_one_room_gives_no_interval():
    assert estimate(SCORE, rows([(1, 1), (0, 3)])) == Estimate(0.25)


def test_more_pairs_from_the_same_rooms_do_not_narrow_the_interval():
    few, many = (estimate(SCORE, rows(*[[(room % 2, 1)] * copies for room in range(40)])) for copies in (1, 50))
    assert few == many
    assert (few.value, few.low, few.high) == approx((0.5, 0.35, 0.65), abs=0.03)  # 1.96 * 0.5 / sqrt(40)


def test_pairing_reveals_a_steady_lead_that_the_separate_intervals_hide():
    baseline = rows(*[[(room / 20, 1)] for room in range(20)])
    better = rows(*[[(room / 20 + 0.01, 1)] for room in range(20)], [(100, 1)])
    difference = paired_difference(SCORE, better, baseline)
    assert (difference.value, difference.low, difference.high) == approx((0.01, 0.01, 0.01))


def test_a_median_ranks_failures_last():
    median = Metric("median", "Median", median_of="score")
    assert estimate(median, rows([(1, 1), (2, 1), (4, 1), (0, 0)])).value == 3
    assert estimate(median, rows([(1, 1), (0, 0), (0, 0)])).value is None


def test_a_figure_that_does_not_apply_has_no_value():
    assert estimate(Metric("score", "Score", needs="absent"), rows([(0, 1)])).text() == "n/a"
