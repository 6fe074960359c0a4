"""Many seeds as one: stacked parameters, random streams, rollouts and replay."""
