"""Pictures of sweeps, models, images and explorations. Each function returns its figure.

A figure shows itself as the last line of a notebook cell, and `savefig` writes it. None of them
touches pyplot's state.
"""

import lazy_loader

# A sheet of images then needs no pandas, and a sweep's curves no JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
