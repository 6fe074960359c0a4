"""Sweeps as Ray jobs, and the nodes that run them.

    client: submitting, managing --- jobs_api ---> head: job, which is `run` with a `ClusterPool`
                  `--- shipping: the files; request: all else, secrets included

Workers get their work from the job and report back to it, so only the head talks to the tracking server.
"""
