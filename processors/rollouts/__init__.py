"""Guarded rollouts and fallbacks: other knobs on a share of conversations, judged as they run."""
