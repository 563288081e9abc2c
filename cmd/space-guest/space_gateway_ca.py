"""Makes Python trust the CA of the sandbox's gateway wherever it trusts the public CAs.

Packages such as certifi bring their own list of the public CAs. In a sandbox, the gateway vouches for
public servers instead. A context that loads only a few private CAs is left as it is.

Every start of Python imports this module, so it does nothing until a program imports ssl. It must
work on every version of Python 3.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any

GATEWAY_CA = "/usr/local/share/ca-certificates/space-gateway.crt"
MIN_PUBLIC_CAS = 20


def extend_context(context_class: "Any") -> None:
    load = context_class.load_verify_locations

    def load_verify_locations(self: "Any", *args: "Any", **kwargs: "Any") -> None:
        load(self, *args, **kwargs)
        if self.cert_store_stats()["x509_ca"] >= MIN_PUBLIC_CAS:
            try:
                load(self, GATEWAY_CA)
            except OSError:
                pass

    context_class.load_verify_locations = load_verify_locations


class SslImportHook:
    """Lets the usual finder load ssl, and then extends its SSLContext."""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
        if name != "ssl":
            return None
        from importlib.machinery import PathFinder

        spec = PathFinder.find_spec(name)
        if spec is None or spec.origin != os.path.join(os.path.dirname(__file__), "ssl.py"):
            return None
        self.extend_loader(spec.loader)
        return spec

    @staticmethod
    def extend_loader(loader: "Any") -> None:
        execute = loader.exec_module

        def exec_module(module: "Any") -> None:
            execute(module)
            extend_context(module.SSLContext)

        loader.exec_module = exec_module


def import_hidden_sitecustomize(ours: str) -> None:
    """Imports the sitecustomize module that Python would have found if the file OURS did not exist."""
    later = [path for path in sys.path if path != os.path.dirname(ours)]
    names = ("sitecustomize.py", "sitecustomize")
    if not any(os.path.exists(os.path.join(path, name)) for path in later for name in names):
        return
    from importlib.machinery import PathFinder
    from importlib.util import module_from_spec

    spec = PathFinder.find_spec("sitecustomize", later)
    if spec is not None and spec.loader is not None:
        sys.modules["sitecustomize"] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules["sitecustomize"])


sys.meta_path.insert(0, SslImportHook())
