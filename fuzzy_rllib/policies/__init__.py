"""Policies: plain torch modules from raw observations [N, obs_dim] to outputs [N, out_dim]."""
