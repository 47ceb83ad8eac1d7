"""What every learner and model is, and the parts that they share."""
