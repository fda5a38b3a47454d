"""Pure functions from facts about the data and the machines to frozen plans. Every tuning constant is here."""
