"""Gold and predicted states to figures."""

from dst_jax.scoring.protocol import Protocol
from dst_jax.scoring.scores import ALL, JOINT_GOAL, Scores, score

__all__ = ["ALL", "JOINT_GOAL", "Protocol", "Scores", "score"]
