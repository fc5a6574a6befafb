"""Trimtab keeps AI agents reliable in production."""
