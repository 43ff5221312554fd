"""Keeps programs working that were written against an earlier layout of this package.

`table` lists every import path and public name that has changed, and the rest of this package
applies it. Nothing else imports from here. Until a program uses an old name, no class or function
is touched, so the controller and the CLI run without any of it.
"""
