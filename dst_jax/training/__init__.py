"""The one training loop. It is given a loss and batches, and knows nothing of what it trains."""
