import numba

from rampsvm.cli.compiling import announce_compiling


def test_compiling_is_announced_once_and_only_when_it_happens():
    ready, told = numba.njit(lambda: 0), []
    ready()
    with announce_compiling(told.append):
        ready()
        assert told == []
        numba.njit(lambda: 1)(), numba.njit(lambda: 2)()
    assert len(told) == 1
