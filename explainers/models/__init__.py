"""Any model behind one predict call; the decision rule; families and fitting."""
