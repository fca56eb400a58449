"""Dense neural networks, trained from scratch in readable Python and compiled for the CPU.

Each public name is imported on first use, so that `import downslope` loads nothing heavy. `__init__.pyi` lists them.
"""

import sys

import lazy_loader

from downslope.migration.pickles import answer_to_old_names
from downslope.rl.envs.registration import register_environments

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
answer_to_old_names(sys.modules[__name__])
register_environments()
