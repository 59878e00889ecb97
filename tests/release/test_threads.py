"""The same seed gives the same output at any thread count."""

import pytest
from jobs import NAMES, Jobs, content
from rs_learning.processing_algorithms import call
from sites import Site


@pytest.fixture(scope="module")
def by_threads(provider, new_cache, tmp_path_factory):
    """On an image of several blocks. No run sees another's cached features."""
    site = Site(tmp_path_factory.mktemp("threads"), shape=(70, 1100))
    return {n: (Jobs(site, site.folder / str(n)), new_cache()) for n in (1, 2, 3)}


@pytest.mark.parametrize("name", NAMES)
def test_one_two_and_three_threads_agree(by_threads, name, monkeypatch):
    outputs = []
    for threads, (jobs, cache) in by_threads.items():
        # QGIS's own setter allows no more threads than there are cores.
        monkeypatch.setattr(call.QgsApplication, "maxThreads", lambda threads=threads: threads)
        monkeypatch.setenv("RS_LEARNING_CACHE", cache)
        outputs.append({key: content(value) for key, value in jobs.results(name).items()})
    assert outputs[0] == outputs[1] == outputs[2]
