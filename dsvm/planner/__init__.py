"""Pure functions from facts about the data and the machines to frozen plans. Every tuning constant is here.

`plan.py` puts a solve's plan together from the other modules.
"""
