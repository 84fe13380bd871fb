from hypothesis import given
from hypothesis import strategies as st

from turnloom.schemas.spans import merge, subtract, total_ms

spans = st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)), max_size=8)


def points(intervals):
    return {ms for start, end in intervals for ms in range(start, end)}


@given(spans, spans)
def test_spans_behave_as_sets_of_milliseconds(first, second):
    left = subtract(first, second)
    assert points(merge(first)) == points(first)
    assert points(left) == points(first) - points(second)
    assert left == merge(left)
    assert total_ms(left) == len(points(left))
