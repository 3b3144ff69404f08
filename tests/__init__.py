"""A package, so that a stray `tests` in site-packages cannot hide `tests.support`."""
