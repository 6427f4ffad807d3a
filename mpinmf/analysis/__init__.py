"""Reading a result: tables, plots, a report, files for other programs and clustering scores."""
