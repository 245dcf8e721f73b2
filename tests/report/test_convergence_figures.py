import numpy as np
import pytest

import mlesim


def scaled_sigma(x):
    return {"mu": x.mean(axis=1), "sigma": 0.5 * x.std(axis=1)}


@pytest.fixture(scope="module")
def check():
    model = mlesim.models.normal.fix()
    model.name = "a model with a very long name " * 4
    properties = ["consistency", "unbiasedness", "normality"]
    estimator = mlesim.batched(scaled_sigma)
    return mlesim.verify(
        model, {"mu": 0, "sigma": 1}, estimator=estimator, properties=properties, workers=1
    )


def test_the_overview_shows_the_parameter_at_fault_under_its_whole_title(check):
    header, *panels = check.plot().get_axes()
    assert all(ax.get_title().endswith("sigma") for ax in panels)
    assert header.texts[0].get_text().split() == check.title.split()
    assert all(ax.get_title().endswith("mu") for ax in check.plot(parameter="mu").get_axes()[1:])


def test_a_histogram_that_is_off_the_scale_says_where_it_went(check):
    ax = check.plot("histogram", "sigma").get_axes()[0]
    n = int(ax.get_yticklabels()[0].get_text().replace(",", ""))
    note = ax.texts[0].get_text()
    assert "all off the scale" in note
    # The error is -0.5, and its standard deviation is 0.5 / sqrt(2 n).
    place = float(note.split()[-1].replace("\u2212", "-"))
    assert place == pytest.approx(-np.sqrt(2 * n), rel=0.2)


def test_the_curves_have_every_doubling_of_n(check):
    ax = check.plot("bias", "mu").get_axes()[0]
    sizes = np.unique(np.concatenate([line.get_xdata() for line in ax.lines]))
    sizes = sizes[sizes >= 25]
    assert len(sizes) > 3
    assert (sizes[1:] / sizes[:-1] == 2).all()
