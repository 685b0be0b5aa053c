"""Imported by the server that trials are forked from, and by nothing else."""

import gc
import importlib

gc.disable()  # these imports make many objects that never die, and collecting among them takes a fifth of the time
try:
    for name in ("lightning_rl.cli.fit", "torch._dynamo"):
        importlib.import_module(name)
finally:
    gc.freeze()  # or each collection in a trial would walk, and so copy, them all
    gc.enable()
