"""Defines each network once, in plain torch and for inference only.

These forms are the reference for every engine. Sequences are [batch, time, channels] at every boundary.
Manifests store the names of layers, so the attributes that hold them must keep their names.
"""
