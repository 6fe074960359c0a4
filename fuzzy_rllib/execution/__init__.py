"""Running work on Ray Tune. Nothing here knows what a sweep is.

    command (pool) <-- messages --> driver (tuner) <-- Tune --> workers (worker)
             `------ starts ------> guard, which forks the driver and clears everything away at the end

The command never imports Ray. That keeps the private Ray's settings out of the caller's process, and lets
both sides start up at once.
"""
