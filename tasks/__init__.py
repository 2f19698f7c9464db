"""seqio and TFDS registration belongs here, and nothing else may import TensorFlow."""
