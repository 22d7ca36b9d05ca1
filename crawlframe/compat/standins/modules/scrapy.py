"""What `import scrapy` finds in a child process of the alias. It installs the alias, and gives way to it.

`compat.children` puts this folder first on PYTHONPATH, where any Python may find it, also one without crawlframe.
"""

import os
import runpy
import sys
import warnings
from importlib import import_module
from importlib.util import find_spec

# itemadapter imports Scrapy whenever it can. That does not make a program one for Scrapy.
if "itemadapter" in sys.modules and not hasattr(sys.modules["itemadapter"], "ItemAdapter"):
    raise ModuleNotFoundError("No module named 'scrapy'", name="scrapy")

sys.modules.pop("scrapy", None)
if find_spec("crawlframe") is None:
    warnings.warn(f"crawlframe is not installed for {sys.executable}, so `scrapy` is Scrapy there", stacklevel=1)
    sys.path.remove(os.path.dirname(__file__))
else:
    from crawlframe.compat import install
    from crawlframe.utils.conf import CRAWLFRAME, enclosing_project_kind

    install(scrapy_defaults=enclosing_project_kind() is not CRAWLFRAME)

if __name__ == "__main__":
    runpy.run_module("scrapy", run_name="__main__", alter_sys=True)
else:
    import_module("scrapy")
