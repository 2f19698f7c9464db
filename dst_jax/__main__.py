from dst_jax.cli import main

main()
