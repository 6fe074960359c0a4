"""Distillation: a student fits its teacher's action values offline, then fine-tunes by DQN."""
