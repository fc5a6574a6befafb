"""The catalogue of alerts, their lifecycle, and delivery to Alertmanager."""
