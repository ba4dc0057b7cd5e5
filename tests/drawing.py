"""Drawing is half of a small study's time, so tests that look at no figure go without."""

from contextlib import contextmanager
from unittest import mock

from matplotlib.figure import Figure

from wardround.report.drawing import Gallery


@contextmanager
def blank_figures():
    add = Gallery.add

    def add_blank(self, name, _, numbers, **options):
        add(self, name, lambda _: Figure(), numbers, **options)

    with mock.patch.object(Gallery, "add", add_blank):
        yield
