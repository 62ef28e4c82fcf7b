"""Shows that what a release exported, stored and offered still works with today's code.

`make check-upgrade` runs all of it. The comparison of names needs no export, so `make test` runs that too.
"""
