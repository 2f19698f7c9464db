"""Tracks a labelled split under a stated condition."""

from dataclasses import dataclass

from dst_jax.corpora import Split
from dst_jax.dialogue import State
from dst_jax.model import Model
from dst_jax.progress import progress_bar


@dataclass(frozen=True)
class Condition:
    """What the tracker is shown besides the text, where the corpus has it. SGD's protocol shows both."""

    acts: bool = True
    services: bool = True

    def describe(self, split: Split) -> str:
        turns = [turn for dialogue in split.dialogues for turn in dialogue.turns]
        acts = self.acts and any(turn.acts for turn in turns)
        services = self.services and any(turn.services for turn in turns)
        return f"acts:{'given' if acts else 'none'}|services:{'given' if services else 'chosen'}"


def predict(model: Model, split: Split, condition: Condition) -> list[list[State]]:
    dialogues = [d.unlabelled(acts=condition.acts, services=condition.services) for d in split.dialogues]
    with progress_bar("Tracking", sum(len(dialogue.user_turns) for dialogue in dialogues)) as bar:
        return model.track(dialogues, split.schema, bar.advance)
