"""Finds the release of a package that broke, or fixed, a target."""
