"""`Blend`: its config, its default learners and its model."""
