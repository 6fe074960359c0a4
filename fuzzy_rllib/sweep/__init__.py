"""From a sweep file to a plan: reading, validation, expansion and identities."""
