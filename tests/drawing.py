"""Drawing is half of a small study's time, so tests that look at no figure go without."""

from contextlib import contextmanager
from unittest import mock

from matplotlib.figure import Figure

from wardround.report.drawing import Gallery


@contextmanager
def blank_figures():
    add = Gallery.add
    with mock.patch.object(Gallery, "add", lambda self, name, _, numbers: add(self, name, lambda _: Figure(), numbers)):
        yield
