from collections import Counter
from dataclasses import replace

from sursa_inbox.model.recovery.window import Gap, Progress, Window
from tests.support.model import at

WINDOW = Window(4, at(), at(hours=1))
PROGRESS = Progress(began=at(days=-60), checkpoint=at(hours=1), finished=WINDOW)
NOW = at(hours=2)


def test_a_window_holds_both_its_ends():
    assert [WINDOW.holds(at(seconds)) for seconds in (-1, 0, 3600, 3601)] == [False, True, True, False]


def test_the_next_window_overlaps_the_last_and_leaves_the_latest_minutes_to_deliveries():
    assert PROGRESS.next_window(None, NOW) == Window(5, at(minutes=45), at(minutes=105))


def test_the_first_window_starts_no_earlier_than_the_connection():
    assert Progress(began=at(), checkpoint=at()).next_window(None, NOW).start == at()


def test_since_reaches_back_as_far_as_the_feed_does_and_rechecks_withheld_events():
    window = PROGRESS.next_window(at(days=-45), NOW)
    assert (window.start, window.rechecks) == (at(days=-30, hours=2), True)


def test_a_new_window_covers_an_unfinished_one_and_takes_over_its_duties():
    unfinished = Window(5, at(days=-2), NOW, rechecks=True, failed_types=frozenset({"card"}))
    assert replace(PROGRESS, window=unfinished).next_window(None, NOW) == replace(unfinished, number=6)


def test_a_window_is_whole_only_after_a_page_with_no_cursor():
    first = WINDOW.after_page(2, Counter(seen=2), "next")
    last = first.after_page(1, Counter(seen=1), None)
    assert (first.whole, last.whole, last.counts) == (False, True, {"seen": 3})


def test_starting_a_window_again_forgets_its_pages():
    assert WINDOW.with_direction([at(1)]).after_page(1, Counter(seen=1), "next").from_the_start() == WINDOW


def test_the_feeds_direction_is_learned_across_pages_and_kept_through_a_tie():
    window = WINDOW.with_direction([at(2)]).with_direction([]).with_direction([at(1)])
    assert (window.newest_first, window.with_direction([at(1), at(1)]).newest_first) == (True, True)
    assert not window.with_direction([at(1), at(3)]).newest_first


def test_ranks_go_on_across_pages_in_the_feeds_direction():
    for newest_first in (False, True):
        window = replace(WINDOW, newest_first=newest_first)
        ranks = [window.rank(0), window.rank(1), window.after_page(2, Counter(), "next").rank(0)]
        assert ranks == sorted(set(ranks), reverse=newest_first)


def test_finishing_a_window_never_moves_the_checkpoint_back():
    ends = [PROGRESS.finish(replace(WINDOW, end=end)).checkpoint for end in (at(), NOW)]
    assert ends == [PROGRESS.checkpoint, NOW]


def test_what_left_the_feed_unread_is_a_gap():
    assert PROGRESS.missed(at(days=30, hours=1)) is None
    assert PROGRESS.missed(at(days=31)) == Gap(PROGRESS.checkpoint, at(days=1))


def test_gaps_that_touch_are_joined_and_a_gap_outlasts_a_good_run():
    progress = PROGRESS.with_gap(Gap(at(0), at(5))).with_gap(Gap(at(5), at(9)))
    assert progress.with_gap(None).gap == Gap(at(0), at(9))
