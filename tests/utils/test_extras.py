"""The advice for a missing extra names the place that skhsi was installed from."""

import json
from importlib import import_module
from types import SimpleNamespace

import pytest

from skhsi._utils import extras


@pytest.mark.parametrize(
    ("origin", "advice"),
    [
        ({"url": "file:///a/s.whl"}, '"skhsi[cli] @ file:///a/s.whl"'),
        ({"url": "file:///a", "vcs_info": {}}, '"skhsi[cli] @ git+file://localhost/a"'),
        ({"url": "file:///a", "dir_info": {"editable": True}}, '-e "file:///a[cli]"'),
    ],
)
def test_the_advice_follows_the_origin(origin, advice, monkeypatch):
    installed = SimpleNamespace(read_text=lambda name: json.dumps(origin))
    monkeypatch.setattr(extras, "distribution", lambda name: installed)
    with pytest.raises(ImportError) as caught, extras.needing("cli"):
        import_module("no_such_library")
    assert str(caught.value).endswith(f"pip install {advice}")
