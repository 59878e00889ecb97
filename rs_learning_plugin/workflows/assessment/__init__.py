"""Steps of the assessments, and their HTML reports."""
