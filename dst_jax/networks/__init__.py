"""T5, Pegasus and BERT on shared layers. Nothing here knows of dialogues."""
