"""From one sweep file to readable fuzzy controllers and evidence that holds over seeds."""
