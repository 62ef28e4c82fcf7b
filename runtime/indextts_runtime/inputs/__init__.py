"""The inputs of a speech request: the table that declares them, and the code that reads and checks them."""
