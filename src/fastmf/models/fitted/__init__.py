"""What a fitted model is, answers and saves, and how it takes in new rows. No method is named here."""
