"""The sweep file, its expansion into a plan, and the running of that plan on Ray Tune."""
