"""Many classes. Their pairs are small and numerous, so each is solved whole, and a task takes a tile of them."""
