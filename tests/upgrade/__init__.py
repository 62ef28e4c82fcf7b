"""Shows that a user of each release can upgrade: by one more export, and with all that they stored and wrote.

`make check-upgrade` runs all of it. The comparison of names needs no export, so `make test` runs that too.
"""
