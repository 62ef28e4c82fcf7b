"""Plants a fault in every Python process that a test starts, once the module that it is in is imported."""

import os
from textwrap import dedent

HOOK = """
import sys
from importlib.machinery import PathFinder


class Planter:
    def find_spec(self, name, path, target=None):
        if name == {module!r} and (spec := PathFinder.find_spec(name, path)):
            load = spec.loader.exec_module
            spec.loader.exec_module = lambda module: (load(module), exec({code!r}, vars(module)))
            return spec


sys.meta_path.insert(0, Planter())
"""


def with_fault(folder, module, code):
    """Gives an environment in which `code` runs at the end of `module`, as do earlier faults in `folder`."""
    (folder / "site").mkdir(exist_ok=True)
    with (folder / "site/sitecustomize.py").open("a") as hooks:
        hooks.write(HOOK.format(module=module, code=dedent(code)))
    # An export has two threads, and the second would spin while the other core runs other tests.
    return os.environ | {"PYTHONPATH": str(folder / "site"), "OMP_WAIT_POLICY": "passive"}
