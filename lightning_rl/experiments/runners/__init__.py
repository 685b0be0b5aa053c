"""Where a trial runs: in a process on this machine, or on a Ray worker."""
