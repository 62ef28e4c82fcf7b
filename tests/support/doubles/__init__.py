"""Doubles for a GPU and its libraries, as strict as the vendors' rules. They hold shapes and no values.

They show that our code keeps those rules, and cannot show that a library behaves as it is documented.
"""
