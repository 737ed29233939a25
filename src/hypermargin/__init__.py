"""Class maps, readable risk models and band selection, on one fast SVM engine."""

import lazy_loader

__version__ = "0.2.0"

# The names in __init__.pyi are imported lazily, so the CLI starts without NumPy or Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
