from sursa_inbox_tools.overlap import begin


def test_several_threads_can_wait_for_one_read(time):
    def read():
        time.advance(1)
        return "result"

    result, got = begin(read), []
    for _ in range(3):
        time.spawn(lambda: got.append(result()))
    time.advance(2)
    assert got == ["result"] * 3
