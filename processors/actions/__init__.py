"""From what processors propose and operators command to an agent's one action."""
