"""Steps that the workflows with backbone or learned features share."""
