import pytest
import random_python

from xruntime.splitting import costs
from xruntime.splitting.site import Site


@pytest.mark.parametrize("first", range(0, 30, 10))
def test_random_programs_do_what_they_did(first, monkeypatch):
    outcomes, attempt = [], Site.attempt

    def counted(site, *variables, **loop):
        outcomes.append(attempt(site, *variables, **loop))
        return outcomes[-1]

    monkeypatch.setattr(costs, "WARM_UP_NS", 0)
    monkeypatch.setattr(Site, "attempt", counted)
    for seed in range(first, first + 10):
        random_python.check(seed)
    assert sum(type(outcome) is tuple for outcome in outcomes) > 100
