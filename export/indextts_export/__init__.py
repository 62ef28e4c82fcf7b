"""Turns an official checkpoint into a servable Triton model repository.

`checkpoint` reads weights into the `networks`, and `graphs` names each network's inputs and outputs. `passes`
turns a graph into the form that an engine runs, `checks` compares that with the plain network, and
`repository` writes the result. Start reading at `export` in `repository/indextts.py`.
"""
