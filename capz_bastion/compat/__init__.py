"""Keeps programs working that were written against an earlier layout of this package.

`table` lists every import path and public name that has changed, and the rest of this package
applies it through an import hook, which `capz_bastion/__init__.py` installs. The hook changes no
class or function until a program uses an old name, which the controller and the CLI never do.
"""
