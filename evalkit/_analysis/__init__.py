"""From scores to findings and their wording, with no plan in sight."""
