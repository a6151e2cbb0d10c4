"""Pre-registered statistical evaluation of game-playing agents.

The names in ``__all__``, which ``__init__.pyi`` lists, are the whole public interface. Each is
imported when it is first used.
"""

import lazy_loader as _lazy_loader

from evalkit._version import VERSION as _VERSION

__version__ = _VERSION
__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
