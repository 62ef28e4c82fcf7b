"""These tests cover what surrounds the code: the packages, containers, Makefile and documented examples."""
