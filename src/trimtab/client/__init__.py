"""What runs inside the agent."""
