"""Why a page is scraped, or is not. `inquiry` is the place to start reading."""
