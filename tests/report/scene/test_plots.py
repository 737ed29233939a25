import numpy as np
from matplotlib.figure import Figure

from hypermargin.report.scene.plots import draw_class_spectra


def test_spectrum_line_breaks_at_wavelength_discontinuities():
    axes = Figure().subplots()
    wavelengths = np.r_[400:500:10, 480:550:10, 900:950:10]
    draw_class_spectra(axes, np.ones((1, len(wavelengths))), ["a"], ["red"], None, wavelengths)
    assert np.flatnonzero(np.isnan(axes.lines[0].get_xdata())).tolist() == [10, 18]
