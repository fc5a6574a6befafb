"""Holds quality at a setpoint by moving one effort, and says what that hides and costs."""
