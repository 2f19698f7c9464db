"""T5 and BERT on shared layers. Nothing here knows of dialogues."""
