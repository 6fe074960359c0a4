"""Running work on Ray Tune. Nothing here knows what a sweep is.

    command (pool) <-- messages --> driver (tuner) <-- Tune --> workers (worker)
             `------ starts ------> guard, which forks the driver and clears everything away at the end

The command never starts Ray. That keeps the private Ray's settings out of the caller's process, and lets
both sides start up at once. On a cluster the command is a job on the head, and its driver joins that Ray.
"""
