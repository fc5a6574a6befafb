"""`SharedCause`: the model, judge or tool that explains a change in several agents."""
