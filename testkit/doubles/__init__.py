"""These doubles of a GPU and its libraries hold shapes and no values, and enforce the vendors' rules.

They show that our code keeps those rules, and cannot show that a library behaves as it is documented.
"""
