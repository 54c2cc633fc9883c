"""What a run leaves: launches, columnar chunks, findings, results and zoom summaries."""
