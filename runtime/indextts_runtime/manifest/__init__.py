"""Defines the manifests, the JSON files in which export tells the runtime what it has exported.

The fields of the dataclasses here are the keys of those files, so a change to one needs a new format version.
"""
