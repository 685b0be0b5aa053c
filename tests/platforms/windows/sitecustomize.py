"""With this folder on PYTHONPATH, each Python process lacks what Windows lacks, as far as this library can tell.

Other libraries choose their ways by `sys.platform`, which stays as it is. So the names are hidden from our code alone.
"""

import builtins
import multiprocessing
import os
import signal
import sys
import types

MISSING_MODULES = {"fcntl", "grp", "pty", "pwd", "resource", "termios", "tty"}
MISSING_NAMES = {
    os: {"fork", "getpgid", "getuid", "killpg", "mkfifo", "nice", "register_at_fork", "sched_getaffinity", "setsid"}
    | {"kill", "symlink"},  # Windows has these two, but one skips every handler and the other needs a privilege
    signal: {"SIGALRM", "SIGCHLD", "SIGHUP", "SIGKILL", "SIGPIPE", "SIGQUIT", "SIGUSR1", "SIGUSR2", "alarm", "pause"},
}


class Reduced(types.ModuleType):
    def __getattr__(self, name):
        module = sys.modules[self.__name__]
        if name in MISSING_NAMES[module]:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return getattr(module, name)


def import_as_on_windows(name, globals=None, locals=None, fromlist=(), level=0, *, real=builtins.__import__):
    if not (globals or {}).get("__name__", "").startswith("lightning_rl"):
        return real(name, globals, locals, fromlist, level)
    if name in MISSING_MODULES:
        raise ModuleNotFoundError(f"No module named {name!r}")
    module = real(name, globals, locals, fromlist, level)
    return Reduced(module.__name__) if module in MISSING_NAMES else module


def context_without_fork(method=None, *, real=multiprocessing.get_context):
    if method not in (None, "spawn"):
        raise ValueError(f"cannot find context for {method!r}")
    return real("spawn")


def refuse_link(*_, **__):
    raise OSError("A required privilege is not held by the client")


builtins.__import__, os.symlink = import_as_on_windows, refuse_link
multiprocessing.get_all_start_methods, multiprocessing.get_context = lambda: ["spawn"], context_without_fork
