"""What the rest of crawlframe is built with. Nothing here is for users, and any of it may change in a release."""
