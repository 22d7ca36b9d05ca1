"""Testing spiders with no network: `--record` keeps pages with what they gave, and a replay shows what has changed."""
