"""What users are told: notices, scores as text, the HTML page, explanations and the file of predictions."""
