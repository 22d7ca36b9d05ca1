"""CSV and XML as people, spreadsheets and sites write them, for feed spiders, sitemaps, `--urls` and `process`."""
